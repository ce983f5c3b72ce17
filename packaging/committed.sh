#!/bin/sh
# Makes a folder hold the files of the last commit. Those that have not changed since the last time
# are left alone, so that Cargo does not build them again. usage: committed.sh FOLDER
set -eu
if [ "$(git rev-parse --show-toplevel)" != "$(pwd -P)" ]; then
    echo "A release is made from committed files, and this is not a git checkout." >&2
    exit 1
fi
git diff --quiet HEAD -- || echo "Changes that are not committed will not be in the release." >&2
mkdir -p "$1"
GIT_DIR=$(git rev-parse --absolute-git-dir)
cd "$1"
export GIT_DIR GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$PWD.index"
umask 022
git -c core.sparseCheckout=false read-tree --reset -u HEAD
git clean -dfxq --exclude=/target
