#!/usr/bin/env bash
# Runs the plugin's tests in a real QGIS, and passes its arguments to pytest. with_qgis.sh says which QGIS.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
exec "$(dirname "$0")/with_qgis.sh" -m pytest -o testpaths=tests/plugin --confcutdir tests/plugin "$@"
