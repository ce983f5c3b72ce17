#!/bin/sh
# Copies a shared library without its symbols, and puts those in libsynapsys.debug beside the copy,
# where debuggers look. That name has no ".so", which ldconfig would take for a library.
# usage: split-symbols.sh IN OUT
set -eu
symbols=$(dirname "$2")/libsynapsys.debug
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${OBJCOPY:-objcopy}" --strip-debug "$1" "$scratch/named"
# These sections would be left empty, and auditwheel fails on reading them.
"${OBJCOPY:-objcopy}" --only-keep-debug --remove-section='.gnu.version*' --remove-section='.dyn*' \
    "$scratch/named" "$scratch/symbols"
install -m 644 "$scratch/symbols" "$symbols"
"${OBJCOPY:-objcopy}" --strip-all --add-gnu-debuglink="$symbols" "$1" "$scratch/stripped"
install -m 755 "$scratch/stripped" "$2"
