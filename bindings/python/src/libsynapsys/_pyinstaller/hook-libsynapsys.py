"""PyInstaller cannot see a library that ctypes loads by a computed path."""

from PyInstaller.utils.hooks import collect_dynamic_libs  # type: ignore[import-untyped, import-not-found, unused-ignore]

binaries: list[tuple[str, str]] = collect_dynamic_libs("libsynapsys")
