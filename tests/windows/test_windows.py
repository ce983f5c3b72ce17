"""What is particular to Windows. `make test-windows` runs the common tests under Wine too."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, SHUT_DOWN, TOKEN, environment, until
from harness.outside import works
from harness.platforms import PLATFORM, PYTHON_STREAMS, WINDOWS_PYTHON
from harness.programs import LINK, WARNINGS, Program, build

ZIG = [ROOT / "target/tools/packaging/bin/python", "-m", "ziglang"]


@pytest.fixture
def case(launch):
    program = build("tests/windows/windows.c", link=(*LINK, "-lcrypt32"))
    return lambda core, name, **options: launch(core, program, name, **options)


def test_a_panic_does_not_cross_the_boundary(server, case):
    program = case(server, "a_panic_does_not_cross_the_boundary", log_level="warning")
    program.succeeds()
    assert program.stderr == ""


def test_stdio_cannot_be_captured(server, case):
    case(server, "stdio_cannot_be_captured").succeeds()


def test_a_console_handler_requests_the_shutdown(server, case):
    program = case(server, "a_console_handler_requests_the_shutdown")
    server.reports("once", "running", 1)
    program.terminate()
    assert server.messages("once") == [SHUT_DOWN]


def test_a_child_program_writes_to_the_run(server, case):
    case(server, "a_child_program_writes_to_the_run").succeeds()
    assert server.messages("once") == ["from a child"]


def test_beats_go_on_after_freelibrary_and_an_exit_is_quiet(server, launch):
    program = launch(server, build("tests/windows/unloading.c", link=()), log_level="warning")
    server.next_beats(3)
    program.send_line()
    program.succeeds()
    assert program.stderr == ""


def test_https_trusts_the_systems_store(https, pki, puppet, case):
    unset = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}
    puppet(https, ca_file=pki / "other-ca.pem", **unset).start().says("certificate is not trusted")
    case(https, "trust_a_root", ROOT_FILE=pki / "ca.pem").succeeds()
    puppet(https, **unset).start().connects()


def test_paths_are_utf8_with_a_drive_and_backslashes(https, pki, puppet, tmp_path):
    folder = shutil.copytree(pki, tmp_path / "état 状態")
    (folder / "token").write_bytes(f"{TOKEN}\r\n".encode())
    host = puppet(https, core_token="", SSL_CERT_FILE=pki / "other-ca.pem")
    for key, name in [
        ("ca-file", "ca.pem"),
        ("client-cert-file", "client.pem"),
        ("client-key-file", "client.key"),
        ("core-token-file", "token"),
        ("state-dir", "neu/ü"),
    ]:
        host.do("set", key, f"Z:{folder}/{name}".replace("/", "\\"))
    host.start("once").accept("once")
    host.do("complete", "once")
    host.finish()
    assert not host.said("warning")
    assert https.beats[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert {path.suffix for path in (folder / "neu/ü").iterdir()} == {".lock", ".record"}


def test_a_standby_takes_over_from_an_owner_that_dies(devcore, puppet, tmp_path):
    owner = puppet(devcore, state_dir=tmp_path).start(bodies=["loop"])
    devcore.start("loop")
    standby = puppet(devcore, state_dir=tmp_path).start(bodies=["loop"])
    assert standby.status()["phase"] == "standby"
    owner.process.kill()
    until(lambda: devcore.messages("loop") == ["[Synapsys] resumed after a restart of the worker"])


@pytest.mark.parametrize("source", ["examples-c/worker.c", "examples-cpp/worker.cpp"])
def test_the_examples(source):
    works(build(source))


def test_the_rust_example():
    works(PLATFORM.products / "examples/worker.exe")


def test_go(tmp_path):
    variables = {"GOOS": "windows", "CGO_ENABLED": "1", "CC": PLATFORM.cc}
    variables |= {"CGO_CFLAGS": f"-I{ROOT}/include", "CGO_LDFLAGS": f"-L{PLATFORM.products}"}
    for command in (["vet", "."], ["build", "-o", tmp_path / "worker.exe", "./examples/worker"]):
        command.insert(1, "-buildvcs=false")
        go = ["go", *command]
        subprocess.run(go, cwd=ROOT / "bindings/go", env=os.environ | variables, check=True)
    works(tmp_path / "worker.exe")


@pytest.fixture
def package(tmp_path):
    copy = shutil.copytree(ROOT / "bindings/python/src", tmp_path / "packages")
    shutil.copy(PLATFORM.products / PLATFORM.library, copy / "libsynapsys")
    return {"PYTHONPATH": f"Z:{copy}", **PYTHON_STREAMS}


def test_python(package):
    works(WINDOWS_PYTHON, ROOT / "bindings/python/examples/worker.py", **package)


def test_pythons_pools_async_jobs_failures_and_exit(package, devcore):
    script = ROOT / "tests/windows/jobs.py"
    with Program(
        [WINDOWS_PYTHON, script], prompt_reports="on", **devcore.settings, **package
    ) as program:
        devcore.start("pool", then="idle")
        assert sorted(devcore.messages("pool")) == ["1", "2"]
        devcore.start("broken", then="failed")
        assert devcore.messages("broken")[-1] == "KeyError: 'é'"
        devcore.start("waits")
        program.send_line()
        program.succeeds()
    devcore.settles("waits", "idle")


@pytest.mark.parametrize("standard", ["c++17", "c++20"])
def test_the_cpp_header_compiles_after_the_macros_of_windows(standard):
    source = b"""
        #include <bits/stdc++.h>
        #include <windows.h>
        // As with MSVC. MinGW's C++ library turns these off.
        #define min(a, b) ((a) < (b) ? (a) : (b))
        #define max(a, b) ((a) > (b) ? (a) : (b))
        #include <synapsys.hpp>
    """
    options = [f"-std={standard}", *WARNINGS, f"-I{ROOT}/include", "-fsyntax-only"]
    assert subprocess.run([PLATFORM.cxx, "-xc++", *options, "-"], input=source).returncode == 0


def test_the_c_header_and_the_import_library_suit_msvcs_dialect_and_linker(server, tmp_path):
    """Clang and LLD stand in for them. Microsoft's runtime is not to be had, so none is used."""
    (tmp_path / "stdlib.h").write_text("void *malloc(size_t); void free(void *);\n")
    (tmp_path / "stdio.h").write_text(
        "extern void *stdout; int vsnprintf(char *, size_t, const char *, va_list);\n"
        "size_t fwrite(const void *, size_t, size_t, void *);\n"
    )
    (tmp_path / "main.c").write_text(
        "#include <synapsys.h>\n#ifdef __GNUC__\n#error not the dialect of MSVC\n#endif\n"
        "int begin(void) {\n    synapsys_worker *worker = synapsys_worker_new();\n"
        "    return synapsys_worker_start(worker, NULL) || synapsys_worker_wait(worker, -1);\n}\n"
    )
    includes = [
        f"-I{ROOT}/include",
        "-I.",
        f"-I{next(ZIG[0].parents[1].glob('lib/*/*/ziglang'))}/lib/include",
    ]
    dialect = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", "-nostdinc", *WARNINGS]
    for command in (
        [ROOT / "packaging/import-library.sh", "."],
        [*ZIG, "clang", *dialect, *includes, "-c", "main.c", "-o", "main.obj"],
        [*ZIG, "lld-link", "/entry:begin", "/subsystem:console", "main.obj", "synapsys.lib"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    with Program([tmp_path / "main.exe"], **server.settings):
        assert server.next_beats(1)[0].body["framework"] == "c"


def test_the_default_folder_is_in_the_profile_and_has_one_owner(server, puppet):
    options = {"worker_name": "in-profile", "XDG_STATE_HOME": ""}
    puppet(server, **options).start("a").connects()
    users = Path(os.environ["WINEPREFIX"], "drive_c/users")
    assert len(list(users.glob("*/AppData/Local/synapsys/in-profile@*.lock"))) == 1
    puppet(server, **options).start("a").says("standing by")


def test_a_default_folder_that_is_a_file_is_passed_over(server, puppet, tmp_path):
    (tmp_path / "synapsys").touch()
    places = {"STATE_DIRECTORY": f"Z:{tmp_path};Z:{tmp_path}/not/yet"}
    puppet(server, **places).start("a").connects()
    assert len(list(tmp_path.glob("not/yet/synapsys/test@*.lock"))) == 1


def test_variables_are_named_in_any_case(server, tmp_path):
    variables = environment() | {
        "synapsys_core_url": "http://core.invalid",
        "synapsys_core_token": TOKEN,
        "Synapsys_WorkerName": "any case",
        "synapsys_run_id": "1",
        "Http_Proxy": server.url,
    }
    with (tmp_path / "err").open("w") as stderr:
        command = ["wine", build("examples-c/worker.c")]
        program = subprocess.Popen(command, env=variables, stderr=stderr)
    try:
        assert until(lambda: server.beats)[0].body["workerName"] == "any case"
        until(lambda: "any case" in (tmp_path / "err").read_text(), "the summary")
    finally:
        program.kill()
        program.wait()
    assert "ignored" not in (tmp_path / "err").read_text()
