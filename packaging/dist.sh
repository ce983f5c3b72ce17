#!/bin/sh
# Builds the artefacts of some platforms into target/dist, in place of what is there. It runs in a
# copy of the last commit, and CHECKOUT_TARGET is the checkout's target folder.
# usage: dist.sh linux-ARCH|static-ARCH|windows-ARCH...
set -eu
cd "$(dirname "$0")/.."
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
cross=$CHECKOUT_TARGET/cross dist=$CHECKOUT_TARGET/dist python=$CHECKOUT_TARGET/tools/packaging/bin/python
zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')
rm -rf "$dist"
mkdir -p "$dist"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
notices=$work/THIRD-PARTY-NOTICES.txt
go_module=$work/libsynapsys-$version-go
umask 022

# The crates' notices, and those of the runtimes that the linker adds. usage: gather_notices FILE...
gather_notices() {
    cp THIRD-PARTY-NOTICES.txt "$notices"
    for file; do
        printf '\n========\nLinked in from %s:\n\n' "$(dirname "zig/$file")"
        cat "$zig/$file"
    done >>"$notices"
}

pack() { tar -C "$work" --owner=0 --group=0 -czf "$dist/${1##*/}.tar.gz" "${1##*/}"; }

# It brings the checkout's notices along, so copy the gathered ones after it. usage: copy_manual FOLDER
copy_manual() { packaging/copy-manual.sh "$1" README.md CHANGELOG.md docs/*.md tools/probes/README.md; }

# usage: wheel LIBRARY PLATFORM_TAG
wheel() (
    cp -R bindings/python "$work/$2"
    cp "$notices" "$work/$2"
    cd "$work/$2"
    PREBUILT_LIBRARY=$1 PREBUILT_PLATFORM=$2 "$python" -m hatchling build --target wheel --directory "$dist"
)

# usage: ruby_gem LIBRARY PLATFORM
ruby_gem() (
    command -v gem >/dev/null || { echo "There is no Ruby, so there will be no gem." >&2 && exit; }
    cp -R bindings/ruby "$work/$2"
    cp "$1" "${1%/*}/libsynapsys.debug" "$work/$2/lib/libsynapsys"
    cp "$notices" "$work/$2"
    cd "$work/$2"
    PREBUILT_PLATFORM=$2 gem build --silent --output "$dist/libsynapsys-$version-$2.gem" libsynapsys.gemspec
)

# usage: php_package LIBRARY PLATFORM
php_package() (
    package=$work/libsynapsys-$version-$2-php
    cp -R bindings/php "$package"
    cp "$1" "${1%/*}/libsynapsys.debug" "$package/src"
    cp "$notices" "$package"
    pack "$package"
)

rust_crate() {
    cargo package --quiet --package synapsys --no-verify --allow-dirty --exclude-lockfile --target-dir "$work/crate"
    cp "$work/crate/package/synapsys-$version.crate" "$dist"
}

# One module holds the archive of every architecture. usage: add_to_go_module ARCHIVE ARCH
add_to_go_module() {
    if [ ! -d "$go_module" ]; then
        cp -R bindings/go "$go_module"
        rm "$go_module/link_shared.go" "$go_module/link_static.go"
        find "$go_module" -name '*_test.go' -delete
        cp packaging/link_bundled.go.in "$go_module/link_bundled.go"
        cp include/synapsys.h "$notices" "$go_module"
    fi
    cp "$1" "$go_module/libsynapsys_linux_$2.a"
}

linux() {
    target=$1-unknown-linux-gnu
    built=$cross/$target/release folder=$work/libsynapsys-$version-linux-$1
    binutils=$1-linux-gnu-
    [ "$1" != "$(uname -m)" ] || binutils=
    # Apart, so that the programs' features do not end up in the library.
    # Asked to strip only the debugging information, Zig's linker strips the symbols too.
    packaging/cross.sh "$target" rustc --release --package libsynapsys -- -Cstrip=none
    packaging/cross.sh "$target" build --release --package synapsys-command --package devcore
    LD=${binutils}ld OBJCOPY=${binutils}objcopy AR=${binutils}ar \
        packaging/seal-archive.sh "$built/libsynapsys.a" "$work/libsynapsys.a"
    gather_notices LICENSE lib/libunwind/LICENSE.TXT
    OBJCOPY=${binutils}objcopy "${MAKE:-make}" --silent install INSTALL_BUILDS= DESTDIR= PREFIX="$folder" LIBDIR=lib \
        RELEASE="../cross/$target/release" ARCHIVE="$work/libsynapsys.a" NOTICES="$notices" \
        PC_PREFIX='$${pcfiledir}/../..'
    pack "$folder"
    # auditwheel fails on these sections, which a file of symbols has empty. gdb warns that they are gone.
    mkdir "$work/for-wheel-$1"
    OBJCOPY=${binutils}objcopy packaging/split-symbols.sh "$built/libsynapsys.so" "$work/for-wheel-$1/libsynapsys.so" \
        --remove-section='.gnu.version*' --remove-section='.dyn*'
    wheel "$work/for-wheel-$1/libsynapsys.so" "manylinux_2_28_$1"
    ruby_gem "$folder/lib/libsynapsys.so" "$1-linux"
    php_package "$folder/lib/libsynapsys.so" "linux-$1"
    add_to_go_module "$work/libsynapsys.a" "$1"
}

static() {
    target=$1-unknown-linux-musl folder=$work/synapsys-$version-linux-$1-static
    # shellcheck disable=SC2086
    packaging/cross.sh "$target" rustc --release --package synapsys-command -- $FULLY_STATIC
    gather_notices LICENSE lib/libunwind/LICENSE.TXT lib/libc/musl/COPYRIGHT
    mkdir "$folder"
    copy_manual "$folder"
    cp "$cross/$target/release/synapsys" packaging/synapsys.toml packaging/synapsys.service \
        LICENSE "$notices" "$folder"
    pack "$folder"
}

windows() {
    target=$1-pc-windows-gnu
    built=$cross/$target/release folder=$work/libsynapsys-$version-windows-$1
    cmake=$folder/lib/cmake/synapsys
    packaging/cross.sh "$target" build --release --package libsynapsys --package devcore
    gather_notices
    mkdir -p "$folder/bin" "$cmake"
    copy_manual "$folder"
    cp -R include LICENSE "$notices" "$folder"
    OBJCOPY=$1-w64-mingw32-objcopy packaging/split-symbols.sh "$built/synapsys.dll" "$folder/bin/synapsys.dll"
    "$1-w64-mingw32-strip" "$built/synapsys-devcore.exe" -o "$folder/bin/synapsys-devcore.exe"
    cp "$built/libsynapsys.dll.a" "$folder/lib"
    packaging/import-library.sh "$folder/lib"
    cp packaging/windows-config.cmake "$cmake/synapsys-config.cmake"
    sed "s/@VERSION@/$version/" packaging/synapsys-config-version.cmake.in >"$cmake/synapsys-config-version.cmake"
    "$python" -m zipfile --create "$dist/${folder##*/}.zip" "$folder"
    wheel "$folder/bin/synapsys.dll" win_amd64
}

for platform; do
    "${platform%%-*}" "${platform#*-}"
done
pack "$go_module"
rust_crate
cd "$dist"
sha256sum -- * >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" .
