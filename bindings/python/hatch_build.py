"""Puts the shared library in the wheel, and its source in the sdist.

`make dist` brings a library that is built already, in the PREBUILT_ variables.
"""

from __future__ import annotations

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CRATE_FILES = [
    ".cargo",
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE",
    "THIRD-PARTY-NOTICES.txt",
    "build.rs",
    "command",
    "examples-rust",
    "ffi",
    "src",
    "tools/devcore",
    "tools/probes",
]


class NativeLibrary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        in_sdist = Path(self.root, "native")
        crate = in_sdist if in_sdist.is_dir() else Path(self.root).parents[1]
        if self.target_name == "sdist":
            build_data["force_include"].update({str(crate / f): f"native/{f}" for f in CRATE_FILES})
            return
        library = Path(os.environ.get("PREBUILT_LIBRARY") or build_library(crate))
        if version == "editable":
            shutil.copy(library, Path(self.root, "src/libsynapsys"))
        else:
            files = [library, *library.parent.glob("libsynapsys.debug")]
            build_data["force_include"].update({str(f): f"libsynapsys/{f.name}" for f in files})
        tag = os.environ.get("PREBUILT_PLATFORM") or this_platform()
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")


def build_library(crate: Path) -> str:
    if not shutil.which("cargo"):
        raise RuntimeError("building libsynapsys from source needs Rust: cargo is not on PATH")
    build = ["cargo", "build", "--release", "--locked", "--package", "libsynapsys"]
    output = subprocess.check_output(
        [*build, "--message-format=json-render-diagnostics"], cwd=crate
    )
    reports = map(json.loads, output.splitlines())
    products: list[str] = [path for report in reports for path in report.get("filenames", [])]
    names = ("libsynapsys.so", "libsynapsys.dylib", "synapsys.dll")
    return next(path for path in products if Path(path).name in names)


def this_platform() -> str:
    # Python's own tag there may promise two architectures, and older systems.
    if sys.platform == "darwin":
        return f"macosx_14_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
