#!/bin/sh
# A release build whose products end up in TARGET_DIR/release, wherever Cargo's configuration has
# it put them. usage: cargo-build.sh TARGET_DIR CARGO_ARGUMENT...
set -eu
target=$1
shift
report=$("${CARGO:-cargo}" build --release --locked --target-dir "$target" \
    --message-format json-render-diagnostics "$@")

mkdir -p "$target/release"
printf '%s\n' "$report" |
    grep -oE '"executable":"[^"]*"|"[^"]*/libsynapsys\.(so|a|dylib)"' |
    sed 's/^"executable"://; s/"//g' |
    while IFS= read -r product; do
        place=$target/release/${product##*/}
        # By way of a new file, since the old one may be running.
        cmp -s "$product" "$place" || { cp "$product" "$place.$$" && mv "$place.$$" "$place"; }
    done

abi=$(cat "$(dirname "$0")/../ffi/abi-version")
cd "$target/release"
link() { [ ! -e "$1" ] || [ -L "$2" ] || ln -s "$1" "$2"; }
link libsynapsys.so "libsynapsys.so.$abi"
link libsynapsys.dylib "libsynapsys.$abi.dylib"
