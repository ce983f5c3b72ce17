import contextlib
import ssl
import subprocess

import pytest

from harness.command import COMMAND, write_jobs
from harness.devcore import Devcore
from harness.programs import Program, Puppet
from harness.sanitizer_reports import sanitizer_reports  # noqa: F401
from harness.server import Server
from harness.state_home import state_home  # noqa: F401


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def devcore(stack, tmp_path):
    return stack.enter_context(Devcore(state=tmp_path / "devcore.json"))


@pytest.fixture
def server(stack):
    return stack.enter_context(Server())


@pytest.fixture
def launch(stack):
    def launch(core, *command, **options):
        return stack.enter_context(Program(command, **core.settings | options))

    return launch


@pytest.fixture
def serve(devcore, launch, tmp_path):
    def serve(jobs, wrapper=(), **options):
        file = write_jobs(tmp_path, jobs)
        return launch(devcore, *wrapper, *COMMAND, "run", file, prompt_reports="on", **options)

    return serve


@pytest.fixture
def puppet(stack):
    return lambda core, **options: stack.enter_context(Puppet(**core.settings | options))


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, options in [
        ("ca", ""),
        ("other-ca", ""),
        ("server", f"{leaf} -addext subjectAltName=IP:127.0.0.1,DNS:core.invalid"),
        ("client", leaf),
    ]:
        request = f"openssl req -x509 -nodes -days 2 -subj /CN={name} {options}"
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout {name}.key -out {name}.pem"
        subprocess.run(f"{request} {key}".split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def https(pki, stack):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server.pem", pki / "server.key")
    context.load_verify_locations(pki / "ca.pem")
    return stack.enter_context(Server(context))
