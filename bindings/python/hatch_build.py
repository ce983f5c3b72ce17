"""Puts the shared library in the wheel, and its source in the sdist."""

from __future__ import annotations

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CRATE_FILES = [
    ".cargo",
    "Cargo.lock",
    "Cargo.toml",
    "build.rs",
    "command",
    "examples-rust",
    "ffi",
    "packaging",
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
        if not shutil.which("cargo"):
            raise RuntimeError("building libsynapsys from source needs Rust: cargo is not on PATH")
        target = crate / os.environ.get("CARGO_TARGET_DIR", "target")
        build = ["sh", "packaging/cargo-build.sh", str(target), "--package", "libsynapsys"]
        subprocess.run(build, cwd=crate, check=True)
        library = target / "release/libsynapsys.so"
        if version == "editable":
            shutil.copy(library, Path(self.root, "src/libsynapsys"))
        else:
            build_data["force_include"][str(library)] = "libsynapsys/libsynapsys.so"
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
