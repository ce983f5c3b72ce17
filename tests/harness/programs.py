"""Building and running the programs under test."""

import contextlib
import fcntl
import functools
import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from . import PATIENCE, ROOT, environment, until
from .platforms import IS_WINDOWS, PLATFORM

BUILD = ROOT / "target" / "tests" / PLATFORM.name
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZERS, LINK = PLATFORM.sanitizers, PLATFORM.link
OK, TIMEOUT, CLOSED = 0, 1, 2
ERR_CONFIG, ERR_STATE, ERR_UNREACHABLE, ERR_SYSTEM = -2, -3, -4, -7
DNS_ANSWERS, DNS_FAILS, DNS_HANGS, DNS_IS_SLOW = range(4)


@functools.cache
def build(*sources, flags=SANITIZERS, link=LINK):
    """Compiles once per change, even when several test processes ask at the same moment."""
    is_cpp = sources[0].endswith(".cpp")
    compiler = PLATFORM.cxx if is_cpp else PLATFORM.cc
    name = re.sub(r"\W+", "_", " ".join([sources[0], *flags]))
    program = BUILD / (f"{name}.exe" if IS_WINDOWS else name)
    inputs = [ROOT / source for source in sources]
    headers = [
        *ROOT.glob("include/**/*"),
        *ROOT.glob("tests/c/*.h"),
        PLATFORM.products / PLATFORM.library,
    ]
    BUILD.mkdir(parents=True, exist_ok=True)
    with open(f"{program}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        newest = max(path.stat().st_mtime for path in inputs + headers)
        if not program.exists() or program.stat().st_mtime < newest:
            options = ["-std=c++17" if is_cpp else "-std=gnu11", "-g", *WARNINGS, *flags]
            command = [compiler, *options, f"-I{ROOT}/include", *inputs, *link, "-pthread"]
            command += [] if IS_WINDOWS else ["-ldl", "-lm"]
            subprocess.run([*command, "-o", program], check=True)
    return program


def cases(source):
    """The names that a C or C++ test file declares with CASE(...)."""
    text = (ROOT / source).read_text()
    if IS_WINDOWS:
        text = re.sub(r"#ifndef _WIN32\n.*?#endif", "", text, flags=re.DOTALL)
    return re.findall(r"^CASE\((\w+)\)", text, re.MULTILINE)


class Program:
    """A worker process that beats every second. It is killed on exit, if it is still there."""

    def __init__(self, command, stderr=None, stdout=None, cwd=None, **settings):
        self._is_windows = str(command[0]).endswith(".exe")
        command = ["wine", *command] if self._is_windows else command
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        env = environment(**{"worker_name": "test", "heartbeat_interval": "1s", **settings})
        with self._out.open("wb") as out, self._err.open("wb") as err:
            streams = {"stdin": subprocess.PIPE, "stdout": stdout or out, "stderr": stderr or err}
            self.process = subprocess.Popen(
                command, env=env, cwd=cwd, start_new_session=True, **streams
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # The group that it leads, since a server has children.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self._folder.cleanup()

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def said(self, text):
        return [line for line in self.stderr.splitlines() if text in line]

    def says(self, text):
        return until(lambda: self.said(text), f"the message {text!r}")[0]

    def prints(self, text):
        until(lambda: text in self.stdout, f"the output {text!r}")

    def send_line(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def exit_code(self, seconds=PATIENCE):
        return self.process.wait(seconds)

    def succeeds(self, seconds=PATIENCE):
        assert self.exit_code(seconds) == 0, self.stderr

    def terminate(self):
        # Wine makes Ctrl-C of SIGINT.
        self.process.send_signal(signal.SIGINT if self._is_windows else signal.SIGTERM)
        self.succeeds()

    def proc_status(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1])


class Puppet(Program):
    """tests/c/puppet.c, which makes one call of the C API for each line that it reads."""

    def __init__(self, flags=SANITIZERS, **options):
        stand_ins = [] if IS_WINDOWS else ["tests/c/stand_ins.c"]
        program = build("tests/c/puppet.c", *stand_ins, flags=flags)
        super().__init__([program], stdout=subprocess.PIPE, **options)

    def ask(self, *words):
        self.process.stdin.write("\t".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline().decode()
        assert answer, f"the puppet died: {self.stderr}"
        code, _, text = answer.rstrip("\r\n").partition(" ")
        return int(code), text

    def do(self, *words):
        code, text = self.ask(*words)
        assert code == OK, f"{words}: {code} {text}"
        return text

    def start(self, *hosted, bodies=()):
        for name in hosted:
            self.do("register", name)
        for name in bodies:
            self.do("register_body", name)
        self.do("start")
        return self

    def accept(self, name):
        return int(self.do("accept", name, PATIENCE * 1000))

    def status(self):
        return json.loads(self.do("status"))

    def counter(self, name):
        return self.status()["counters"][name]

    def connects(self):
        until(lambda: self.status()["connected"], "a beat to succeed")

    def more_beats(self, count):
        goal = self.counter("beats") + count
        until(lambda: self.counter("beats") >= goal, f"{count} more beats")

    def finish(self):
        """Frees everything, and lets the sanitizers give their verdict."""
        self.process.stdin.close()
        self.process.stdin = None
        self.succeeds()
