#!/bin/sh
# Turns Cargo's static library into one object whose only global symbols are synapsys_*, so that
# it can be linked beside another Rust library or another libcrypto. usage: seal-archive.sh IN OUT
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

roots=$(sed -n 's/^[a-z].*[ *]\(synapsys_[a-z_]*\)(.*/-u \1/p' "$(dirname "$0")/../include/synapsys.h" | grep -v printf)
# Section groups are dissolved, or the final link would merge ours with another library's.
# shellcheck disable=SC2086
"${LD:-ld}" -r --gc-sections --force-group-allocation $roots "$1" -o "$scratch/synapsys.o"
"${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='synapsys_*' --strip-debug \
    --remove-section=.llvmbc --remove-section=.llvmcmd "$scratch/synapsys.o"
"${AR:-ar}" rcsD "$scratch/libsynapsys.a" "$scratch/synapsys.o"
mkdir -p "$(dirname "$2")"
mv "$scratch/libsynapsys.a" "$2"
