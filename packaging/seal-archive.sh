#!/bin/sh
# Turns Cargo's static library into one object whose only global symbols are synapsys_*, so that
# it can be linked beside another Rust library or another libcrypto. usage: seal-archive.sh IN OUT
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$(dirname "$0")/exports.sh" >"$scratch/exports"
if [ "$(uname -s)" = Darwin ]; then
    sed 's/^/_/' "$scratch/exports" >"$scratch/symbols"
    # shellcheck disable=SC2046
    "${CC:-cc}" -r -nostdlib $(sed 's/^/-Wl,-u,/' "$scratch/symbols") \
        -Wl,-S,-exported_symbols_list,"$scratch/symbols" "$1" -o "$scratch/synapsys.o"
    "${AR:-ar}" rcs "$scratch/libsynapsys.a" "$scratch/synapsys.o"
else
    # Section groups are dissolved, or the final link would merge ours with another library's.
    # shellcheck disable=SC2046
    "${LD:-ld}" -r --gc-sections --force-group-allocation $(sed 's/^/-u /' "$scratch/exports") \
        "$1" -o "$scratch/synapsys.o"
    # The one destructor is AWS-LC's, which locks its random numbers for good. It would run before
    # the host's own, and a worker that is freed in one of those could not finish a handshake.
    "${OBJCOPY:-objcopy}" --wildcard --keep-global-symbol='synapsys_*' --strip-debug \
        --remove-section=.llvmbc --remove-section=.llvmcmd --remove-section=.fini_array \
        "$scratch/synapsys.o"
    "${AR:-ar}" rcsD "$scratch/libsynapsys.a" "$scratch/synapsys.o"
fi
mkdir -p "$(dirname "$2")"
mv "$scratch/libsynapsys.a" "$2"
