"""What `make dist` leaves, for use from outside the checkout."""

import os
import re
import shutil

from . import ROOT
from .outside import VERSION, shell

DIST = ROOT / "target/dist"


def artefact(ending):
    (found,) = DIST.glob(f"*-{VERSION}-{ending}")
    return found


def unpack(ending, folder):
    """Returns the one folder inside."""
    shutil.unpack_archive(artefact(ending), folder / ending)
    (inside,) = (folder / ending).iterdir()
    return inside


def hide_rust(monkeypatch):
    folders = [it for it in os.get_exec_path() if not shutil.which("cargo", path=it)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert not shutil.which("rustc")


def newest_glibc(binary):
    needed = re.findall(r"GLIBC_(\d+)\.(\d+)", shell(f"readelf -V '{binary}'", ROOT))
    return max((int(major), int(minor)) for major, minor in needed)
