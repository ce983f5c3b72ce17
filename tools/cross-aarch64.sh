#!/usr/bin/env bash
# Cross-builds for aarch64 Linux, and plays the demo with the C example under qemu-user.
# Needs Rust's standard library for that target, and Debian's gcc-aarch64-linux-gnu and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu tools=aarch64-linux-gnu
built=$PWD/target/cross/$target/release

CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$tools-gcc \
    cargo build --release --locked --package libsynapsys --target "$target" --target-dir target/cross
LD=$tools-ld OBJCOPY=$tools-objcopy AR=$tools-ar \
    packaging/seal-archive.sh "$built/libsynapsys.a" "$built/static/libsynapsys.a"

compile() { "$tools-gcc" -O2 -Wall -Wextra -Werror -Iinclude examples-c/worker.c "$@"; }
compile -L"$built" -Wl,-rpath,"$built" -lsynapsys -o "$built/worker-shared"
compile "$built/static/libsynapsys.a" -lpthread -ldl -lm -o "$built/worker-static"
for linkage in shared static; do
    tools/demo.sh target/release/synapsys-devcore qemu-aarch64 -L "/usr/$tools" "$built/worker-$linkage"
done
