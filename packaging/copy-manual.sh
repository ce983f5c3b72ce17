#!/bin/sh
# Copies pages, and the files that they link to, laid out as they are here so that the links work.
# usage: copy-manual.sh FOLDER PAGE...
set -eu
folder=${1:?}
shift

copy() {
    install -d "$folder/$(dirname "$1")"
    install -m 644 "$1" "$folder/$1"
}

for page; do
    copy "$page"
    for link in $(grep -o ']([^)#]*' "$page" | cut -c 3- | grep -v '\.md$' | sort -u); do
        file=$(dirname "$page")/$link
        # The rest are addresses, and code that looks like a link.
        [ ! -f "$file" ] || copy "$file"
    done
done
