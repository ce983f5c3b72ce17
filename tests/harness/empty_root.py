"""A root folder with nothing but the `synapsys` command and its own files."""

import shutil

from .command import write_jobs
from .programs import Program

ENTER = ["unshare", "--map-root-user", "--root"]


def serves_from_an_empty_root(command, https, pki, folder):
    """The job is the command itself, for want of any other program."""
    shutil.copy(command, folder)
    shutil.copy(pki / "ca.pem", folder)
    write_jobs(folder, {"once": {"command": ["/synapsys", "--version"]}})
    settings = {"ca_file": "/ca.pem", "state_dir": "/state", **https.settings}
    with Program([*ENTER, folder, "/synapsys", "run", "/synapsys.toml"], **settings) as worker:
        https.reports("once", "idle", 1)
        worker.terminate()
    assert https.messages("once")[0].startswith("synapsys ")
