#!/bin/sh
# Copies a shared library without its symbols, and puts those in libsynapsys.debug beside the copy,
# where debuggers look. That name has no ".so", which ldconfig would take for a library.
# usage: split-symbols.sh IN OUT [OBJCOPY_OPTION_FOR_THE_SYMBOLS...]
set -eu
library=$1 copy=$2
shift 2
symbols=$(dirname "$copy")/libsynapsys.debug
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${OBJCOPY:-objcopy}" --strip-debug "$library" "$scratch/named"
"${OBJCOPY:-objcopy}" --only-keep-debug "$@" "$scratch/named" "$scratch/symbols"
install -m 644 "$scratch/symbols" "$symbols"
"${OBJCOPY:-objcopy}" --strip-all --add-gnu-debuglink="$symbols" "$library" "$scratch/stripped"
install -m 755 "$scratch/stripped" "$copy"
