#!/bin/sh
# Prints THIRD-PARTY-NOTICES.txt. Needs cargo-about, and Debian's mingw-w64-common.
set -eu
cd "$(dirname "$0")/.."
manifests() { cargo metadata --format-version 1 "$@" | grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4; }
folder_of() { dirname "$(echo "$crates" | grep "/$1-[0-9]" | tail -n 1)"; }

crates=$(manifests --locked)
cargo about generate --frozen --workspace --fail --config packaging/about.toml packaging/notices.hbs

# cargo-about does not recognise these, and gives their licences without the holders' names.
for file in aws-lc-sys/LICENSE aws-lc-rs/LICENSE windows-sys/license-mit; do
    printf '\n========\nThe licence file of %s:\n\n' "${file%/*}"
    cat "$(folder_of "${file%/*}")/${file#*/}"
done

# Cargo.lock does not name what the standard library links. An empty crate fetches those.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
standard="addr2line adler2 cfg-if compiler_builtins gimli hashbrown libc memchr miniz_oxide object
    rustc-demangle"
cargo init --quiet --lib --vcs none --name standard "$scratch"
# shellcheck disable=SC2086
cargo add --quiet --manifest-path "$scratch/Cargo.toml" --no-default-features $standard
crates=$(manifests --manifest-path "$scratch/Cargo.toml")
for crate in $standard; do
    folder=$(folder_of "$crate")
    printf "\n========\nThe licence file of %s, in Rust's standard library:\n\n" "$crate"
    cat "$(find "$folder" -maxdepth 1 \( -name 'LICENSE-MIT*' -o -name LICENSE.txt \) | sort | head -n 1)"
done

# From Debian's package of the compiler that links the DLL, less the parts that are not linked.
printf "\n========\nMinGW-w64's runtime and winpthreads, in the files for Windows:\n\n"
awk -v RS= -v ORS='\n\n' '
    /^Files: [^\n]*(profile|tests_pthread)/ { next }
    /^Files: (\*|mingw-w64-crt|mingw-w64-libraries\/winpthreads)/
    /^License: (BSD|expat|ISC|public-domain)/' /usr/share/doc/mingw-w64-common/copyright
