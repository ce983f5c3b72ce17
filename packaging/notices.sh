#!/bin/sh
# Prints THIRD-PARTY-NOTICES.txt. Needs cargo-about.
set -eu
cd "$(dirname "$0")/.."
crates=$(cargo metadata --locked --format-version 1 | grep -o '"manifest_path":"[^"]*"' | cut -d '"' -f 4)
cargo about generate --frozen --workspace --fail --config packaging/about.toml packaging/notices.hbs

# cargo-about does not recognise these, and gives their licences without the holders' names.
for file in aws-lc-sys/LICENSE aws-lc-rs/LICENSE windows-sys/license-mit; do
    manifest=$(echo "$crates" | grep "/${file%/*}-[0-9]" | tail -n 1)
    printf '\n========\nThe licence file of %s:\n\n' "${file%/*}"
    cat "${manifest%/*}/${file#*/}"
done
