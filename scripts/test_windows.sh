#!/usr/bin/env bash
# Runs the backend's quick tests, those of the trainer's workers, and tests/windows on a Windows Python under Wine.
# With arguments, it runs pytest there on those alone.
set -euo pipefail
# The limit only turns a hang into a failure.
pytest=("$(dirname "$0")/with_wine.sh" wine 'C:\Python\python.exe' -m pytest -p no:cacheprovider --timeout 300)
[ $# = 0 ] || exec "${pytest[@]}" "$@"

export OMP_NUM_THREADS=1
"$(dirname "$0")/windows_pythons.sh" >/dev/null
log=$(mktemp)
trap 'rm "$log"' EXIT
(
    status=0
    WINE_MOUNTS=1 "${pytest[@]}" tests/windows || status=$?
    "${pytest[@]}" tests/backend/training/data/test_workers.py || status=$?
    exit $status
) >"$log" 2>&1 &
status=0
# Under Wine a process often waits, so three keep two cores busy.
"${pytest[@]}" -m "not slow" -n 3 --dist worksteal --durations 15 || status=$?
wait $! || status=$?
cat "$log"
exit $status
