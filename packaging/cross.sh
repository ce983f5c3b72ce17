#!/bin/sh
# Runs Cargo for a target that is not simply this machine, with the tools that cross.mk fetches.
# Products end up under target/cross/TARGET. usage: cross.sh TARGET build|rustc|test|clippy ARGUMENT...
set -eu
cd "$(dirname "$0")/.."
target=$1 verb=$2
shift 2
# `make dist` builds a copy of the source, with the tools and the cache of the checkout.
output=${CHECKOUT_TARGET:-$PWD/target}
tools=$output/tools
export CARGO_TARGET_DIR="$output/cross" CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

if [ "$target" != "$(rustc --print host-tuple)" ]; then
    # For -Zbuild-std, but always, since each change of it has Cargo build the macros again.
    export PATH="$tools/cross-rust/bin:$PATH" RUSTC_BOOTSTRAP=1
fi
cargo=cargo flags=

# That toolchain has only the source of the standard library for these.
case $target in *-musl | *-windows-gnu) set -- -Zbuild-std=std,panic_unwind "$@" ;; esac

case $target in
*-linux-*)
    # Zig's C compiler brings musl, and the headers and symbol versions of any glibc.
    PATH=$tools/packaging/bin:$PATH cargo=cargo-zigbuild
    export CARGO_ZIGBUILD_CACHE_DIR="$tools/zig-cache" ZIG_GLOBAL_CACHE_DIR="$tools/zig-cache"
    [ "$verb" != build ] || verb=zigbuild
    case $target in
    *-gnu) target=$target.2.28 ;;
    # Or there is no shared library. The command turns it on again.
    *-musl) flags=-Ctarget-feature=-crt-static ;;
    esac
    ;;
*-windows-gnu)
    # Rust links these two, which hold nothing on x86-64, and does not build them with the rest.
    mkdir -p "$tools/startup"
    for object in rsbegin.o rsend.o; do
        x86_64-w64-mingw32-as /dev/null -o "$tools/startup/$object"
    done
    flags=-Lnative=$tools/startup
    export AWS_LC_SYS_PREBUILT_NASM=1
    ;;
*)
    # No C compiler for it is to be had, and a type check needs none: stand in for AWS-LC's build.
    build=target.$target.aws_lc_$(sed -n '/"aws-lc-sys"$/{n;s/[^0-9.]//g;y/./_/;p;}' Cargo.lock)
    set -- --config "$build.rustc-cfg=['universal', 'aws_lc_has_native_private_seed']" --config "$build.include='.'" "$@"
    ;;
esac

CARGO_ENCODED_RUSTFLAGS=$flags exec "$cargo" "$verb" --locked --target "$target" "$@"
