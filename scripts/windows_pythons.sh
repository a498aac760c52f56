#!/usr/bin/env bash
# Builds the two Windows Pythons that with_wine.sh describes, once for each set of pins, and prints their folder.
set -euo pipefail
. "$(dirname "$0")/common.sh"
pins=$root/rs_detector_plugin/setup/pins
built=$cache/windows-$(cat "$pins"/*.txt "$root/pyproject.toml" "$0" | sha256sum | cut -c1-12)

build_python() {
    command -v micromamba >/dev/null || fail "Windows's Python comes from conda-forge. Put micromamba on the PATH."
    micromamba create -y -q -p "$built/Python" -c conda-forge --override-channels --platform win-64 python=3.12 >&2
    rm -rf "$built/Python/lib" # Its name differs from Lib only in case.
    # Wine 8 lacks CopyFile2, without which Python copies files by itself. Every environment imports shutil.
    sed -i 's/hasattr(_winapi, "CopyFile2")/False/' "$built/Python/Lib/shutil.py"
    rm -f "$built"/Python/Lib/__pycache__/shutil.*
    cp -al "$built/Python" "$built/bare"

    # pip would read the pins' markers as Linux's, so the plugin's own version of uv installs them.
    "${PYTHON:-python3}" -m venv "$built/tools"
    "$built/tools/bin/pip" install --quiet "uv==$(grep -oPm1 'uv-\K[\d.]+' "$pins/uv.txt")" >&2
    local install=("$built/tools/bin/uv" --directory "$pins" pip install --quiet --no-config --system-certs
        --python "$built/tools/bin/python" --python-platform windows --python-version 3.12 --only-binary :all:
        --target "$built/Python/Lib/site-packages")
    "${install[@]}" -r detect.txt -r train.txt -r torch.txt -r ../../../pyproject.toml --extra cluster --extra dev \
        pytest-timeout pytest-xdist PyQt5 pywinpty
    "${install[@]}" --no-deps openvino openvino-telemetry # It may ask for an older NumPy than the pins'.
    echo 'C:\rs-detector' >"$built/Python/Lib/site-packages/checkout.pth"

    # To refine Windows's coarse clock, Dask waits until it reads one time five times over. Wine's never repeats.
    sed -i 's/^if WINDOWS and sys.version_info < (3, 13):/if False:/' "$built/Python/Lib/site-packages/distributed/metrics.py"
    cat >"$built/Python/Lib/site-packages/sitecustomize.py" <<'PYTHON'
"""Under Wine, looking at a file is slow. Importing need look only once at those that never change."""
import _frozen_importlib_external as importer
import sys

def _stat_once(path, stat=importer._path_stat, known={}):
    if path not in known or not path.startswith(sys.base_prefix):
        known[path] = stat(path)
    return known[path]

importer._path_stat = _stat_once
PYTHON
}

# Python's libraries are in bin, which only its own sitecustomize names, and with them Visual C++ 2019's runtime.
build_osgeo4w() {
    local bin=$built/OSGeo4W/bin python=$built/OSGeo4W/apps/Python312
    mkdir -p "$built/OSGeo4W/apps"
    mv "$built/bare" "$python"
    mv "$python/Library/bin" "$bin"
    rm "$bin"/msvcp140*.dll "$python"/msvcp140*.dll
    cp "$built"/Python/Lib/site-packages/PyQt5/Qt5/bin/msvcp140*.dll "$bin"
    printf '%s\n' 'import os' 'os.add_dll_directory(r"C:\OSGeo4W\bin")' >"$python/Lib/site-packages/sitecustomize.py"
}

mkdir -p "$cache"
(
    flock 9
    if [ ! -e "$built/.complete" ]; then
        rm -rf "$built"
        build_python
        build_osgeo4w
    fi
    touch "$built/.complete" "$built"
    find "$cache" -maxdepth 1 -name 'windows-*' -mtime +1 -exec rm -rf {} +
) 9>"$cache/windows.lock"
echo "$built"
