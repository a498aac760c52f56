#!/usr/bin/env bash
# Runs QGIS's own Python with these arguments, on a virtual screen, after installing whatever is missing.
#   QGIS=system  the machine's QGIS, or else the distribution's    QGIS=conda  conda-forge's 3.44
# With QGIS unset it takes the first of the two that can be had.
set -euo pipefail
. "$(dirname "$0")/common.sh"
conda_prefix=${QGIS_CONDA_PREFIX:-$cache/qgis-3.44}

find_system() {
    command -v qgis >/dev/null || return 1
    for python in "$(dirname "$(command -v qgis)")/python3" /usr/bin/python3 python3; do
        "$python" -c 'import qgis.core' 2>/dev/null && return 0
    done
    return 1
}

use_system() {
    find_system || { apt_install qgis python3-qgis && find_system; }
}

use_conda() {
    if [ ! -e "$conda_prefix/.complete" ]; then
        command -v micromamba >/dev/null || return 1
        micromamba create -y -q -p "$conda_prefix" -c conda-forge --override-channels qgis=3.44 >&2 || return 1
        touch "$conda_prefix/.complete"
    fi
    export CONDA_PREFIX=$conda_prefix PATH=$conda_prefix/bin:$PATH
    set +u
    for script in "$conda_prefix"/etc/conda/activate.d/{gdal,proj4,qgis}-activate.sh; do . "$script"; done
    set -u
    python=$conda_prefix/bin/python3
}

case ${QGIS:-} in
system) use_system || fail "No QGIS with Python was found. Install it: apt-get install qgis python3-qgis" ;;
conda) use_conda || fail "Cannot install QGIS from conda-forge. Put micromamba on the PATH, and try again." ;;
"") use_system || use_conda || fail "No QGIS with Python was found, and none could be installed. Run
  sudo apt-get install qgis python3-qgis xvfb xauth
or put micromamba on the PATH, and try again." ;;
*) fail "QGIS=$QGIS is unknown. Use QGIS=system or QGIS=conda." ;;
esac
command -v xvfb-run >/dev/null && command -v xauth >/dev/null || apt_install xvfb xauth ||
    fail "QGIS's desktop needs a virtual screen here. Install Xvfb and xauth: apt-get install xvfb xauth"

export RS_DETECTOR_PYTHON=${RS_DETECTOR_PYTHON:-$root/.venv/bin/python}
[ -x "$RS_DETECTOR_PYTHON" ] || fail "There is no backend at $RS_DETECTOR_PYTHON. Run: make setup"

# pytest goes in a folder of its own, so that QGIS's Python stays as it is.
version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
tools=$root/.qgis/python$version
if [ ! -d "$tools" ]; then
    "$RS_DETECTOR_PYTHON" -m pip install --quiet --target "$tools.$$" --python-version "$version" \
        --only-binary :all: 'pytest>=8,<10' >&2
    mv "$tools.$$" "$tools"
fi

export PYTHONPATH=$root:$tools${PYTHONPATH:+:$PYTHONPATH} PROJ_NETWORK=OFF QT_QPA_PLATFORM=xcb
cd "$root"
exec xvfb-run --auto-servernum --server-args='-screen 0 1400x1000x24' "$python" "$@"
