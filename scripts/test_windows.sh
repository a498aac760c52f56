#!/usr/bin/env bash
# Runs the backend's quick tests and tests/windows on a Windows Python under Wine.
# With arguments, it runs pytest there on those alone.
set -euo pipefail
[ "${1:-}" = --inside ] || exec "$(dirname "$0")/with_wine.sh" scripts/test_windows.sh --inside "$@"
shift

# The limit only turns a hang into a failure.
pytest=(wine python -m pytest -p no:cacheprovider --timeout 600)
[ $# = 0 ] || exec "${pytest[@]}" "$@"

export OMP_NUM_THREADS=1
"${pytest[@]}" --basetemp 'C:\plugin-tests' tests/windows 2>&1 | cat >plugin.log &
status=0
"${pytest[@]}" --basetemp 'C:\tests' -m "not slow" -n 2 --dist worksteal || status=$?
wait $! || status=$?
cat plugin.log
exit $status
