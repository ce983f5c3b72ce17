"""Runs the command as another user, with a /home and a /var/tmp that belong to one test."""

import os
import shlex
from pathlib import Path

from .command import COMMAND, write_jobs

# Neither has an entry in /etc/passwd.
USER, STRANGER = 54321, 54322
HOME = "/home/user"
IN_HOME = f"{HOME}/.local/state/synapsys"
IN_VAR_TMP = f"/var/tmp/synapsys-{USER}"


class PrivateMachine:
    """Each path that is given as text is one that the command sees."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.make_folder("/home", 0, 0o755)
        self.make_folder("/var/tmp", 0, 0o1777)
        self.make_folder(HOME)
        self.path("/home/synapsys").touch()
        write_jobs(self.path("/home"), {"once": {"command": ["true"]}}).chmod(0o644)

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def make_folder(self, inside: str, owner: int = USER, mode: int = 0o755) -> Path:
        folder = self.path(inside)
        folder.mkdir(parents=True)
        os.chown(folder, owner, owner)
        folder.chmod(mode)
        return folder

    def files(self, extension: str) -> list[str]:
        return sorted(f"/{it.relative_to(self.root)}" for it in self.root.rglob(f"*.{extension}"))

    def folders_with(self, extension: str) -> list[str]:
        return [os.path.dirname(it) for it in self.files(extension)]

    def command(
        self, action: str, user: int = USER, prepare: str = "", **variables: str | None
    ) -> list[str]:
        """`prepare` is a script for root. A variable that is None is unset."""
        variables = {"HOME": HOME, "XDG_STATE_HOME": None, "STATE_DIRECTORY": None} | variables
        unset = [f"--unset={name}" for name, value in variables.items() if value is None]
        given = [f"{name}={value}" for name, value in variables.items() if value is not None]
        as_user = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        program = ["env", *unset, *given, "/home/synapsys", action, "/home/synapsys.toml"]
        script = f"""
            cd {shlex.quote(str(self.root))}
            mount --bind {shlex.quote(str(COMMAND[0]))} home/synapsys
            mount --no-canonicalize --rbind home /home
            mount --no-canonicalize --bind var/tmp /var/tmp
            cd /
            {prepare}
            exec {shlex.join(as_user + program)}
        """
        return ["unshare", "--mount", "--uts", "sh", "-ec", script]
