#!/usr/bin/env bash
# Plays the operator against the C example. usage: demo.sh DEVCORE COMMAND...
set -euo pipefail
devcore=$1
shift

# A setting meant for a real Core must not leak in.
unset "${!SYNAPSYS_@}"
export SYNAPSYS_CORE_TOKEN=demo-token SYNAPSYS_WORKER_NAME=demo SYNAPSYS_HEARTBEAT_INTERVAL=1s

scratch=$(mktemp -d)
# The record of runs goes with it, and not into the home folder.
export STATE_DIRECTORY=$scratch
clean_up() {
    for pid in ${worker:-} ${server:-}; do
        kill "$pid" 2>/dev/null && wait "$pid" || true
    done
    rm -rf "$scratch"
}
trap clean_up EXIT

await() {
    for _ in $(seq 300); do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    echo "demo: gave up waiting for: $*" >&2
    exit 1
}
is() { "$devcore" list | grep -E " $1 .* $2\$" >/dev/null; }
has_said() { "$devcore" logs "$1" | grep "$2" >/dev/null; }
operator() {
    printf '\n$ synapsys-devcore %s\n' "$*"
    "$devcore" "$@"
}

"$devcore" serve --port 0 >"$scratch/url" &
server=$!
await test -s "$scratch/url"
SYNAPSYS_CORE_URL=$(cat "$scratch/url")
export SYNAPSYS_CORE_URL

"$@" >/dev/null &
worker=$!
await is ticker idle
operator list

operator start ticker
await is ticker running
operator list

operator start report
await has_said report "page 3"
await is report idle
operator logs report

operator stop ticker
await is ticker idle
operator list
operator logs ticker

printf '\n$ kill -TERM the-worker\n'
kill "$worker"
wait "$worker"
worker=
echo "The worker shut down cleanly."
