"""A PostgreSQL server on loopback, with its files in a temporary folder."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import PATIENCE, until
from .devcore import reserve_port

HOST, USER = "127.0.0.1", "test"


def find_program(name: str) -> str:
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    program = str(installed[-1]) if installed else shutil.which(name)
    assert program, f"PostgreSQL's {name} is not installed"
    return program


@dataclass
class Database:
    """It asks for no password."""

    port: int
    name: str
    host: str = HOST
    user: str = USER

    @property
    def url(self) -> str:
        return f"postgresql://{self.user}@{self.host}:{self.port}/{self.name}"

    def query(self, sql: str) -> list[str]:
        """Returns the rows, with a | between columns."""
        command = [find_program("psql"), "-XAtq", "-c", sql, self.url]
        return subprocess.check_output(command, text=True).splitlines()


@dataclass
class Postgres:
    port: int

    def is_ready(self) -> bool:
        address = ["-h", HOST, "-p", str(self.port), "-U", USER, "-d", "postgres"]
        return subprocess.run([find_program("pg_isready"), "-q", *address]).returncode == 0

    def create_database(self) -> Database:
        name = f"test_{uuid.uuid4().hex}"
        Database(self.port, "postgres").query(f"create database {name}")
        return Database(self.port, name)


@contextlib.contextmanager
def run_postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder, reserve_port() as reservation:
        options: dict[str, Any] = {"cwd": folder}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        layout = ["-U", USER, "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8"]
        initdb = [find_program("initdb"), "-D", "data", *layout]
        subprocess.run(initdb, stdout=subprocess.DEVNULL, check=True, **options)
        server = Postgres(reservation.getsockname()[1])
        # It has no Unix socket (-k) and does not wait for the disk (-F).
        flags = ["-D", "data", "-h", HOST, "-p", str(server.port), "-k", "", "-F"]
        with subprocess.Popen([find_program("postgres"), *flags], **options) as process:
            try:
                until(lambda: process.poll() is not None or server.is_ready(), "PostgreSQL")
                assert process.poll() is None, "PostgreSQL did not start"
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)
                process.wait(PATIENCE)
