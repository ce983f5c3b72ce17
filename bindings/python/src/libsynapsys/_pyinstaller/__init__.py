"""Tells PyInstaller, through an entry point, where this package's hook is."""

from __future__ import annotations

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
