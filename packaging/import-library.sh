#!/bin/sh
# Writes synapsys.def, and synapsys.lib in the format of Microsoft's linker. usage: import-library.sh FOLDER
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
{
    printf 'LIBRARY synapsys.dll\nEXPORTS\n'
    "$root/packaging/exports.sh"
} >"$1/synapsys.def"
tools=${CHECKOUT_TARGET:-$root/target}/tools
"$tools/packaging/bin/python" -m ziglang dlltool -m i386:x86-64 -d "$1/synapsys.def" -l "$1/synapsys.lib"
