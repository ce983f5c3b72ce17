#!/bin/sh
# Prints a path in its plain absolute form, or relative to a folder. It follows no link, and the
# path need not exist. Only GNU's realpath can do that. usage: path.sh PATH [FOLDER]
exec awk '
function parts(path, into,    all, count, total, at) {
    total = split(path ~ /^\// ? path : ENVIRON["PWD"] "/" path, all, "/")
    for (at = 1; at <= total; at++)
        if (all[at] == "..") count -= count > 0
        else if (all[at] != "" && all[at] != ".") into[++count] = all[at]
    return count + 0
}
BEGIN {
    length_ = parts(ARGV[1], path)
    if (ARGC > 2) depth = parts(ARGV[2], folder)
    while (same < length_ && same < depth && path[same + 1] == folder[same + 1]) same++
    for (at = same; at < depth; at++) text = text "/.."
    for (at = same; at < length_; at++) text = text "/" path[at + 1]
    if (ARGC > 2) print (text == "" ? "." : substr(text, 2))
    else print (text == "" ? "/" : text)
}' "$@"
