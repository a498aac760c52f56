#!/usr/bin/env bash
# Runs a command, such as `wine python -m pytest`, in a new Wine prefix, after installing whatever is missing.
#   C:\Python        conda-forge's Windows Python, with the plugin's pins and the development tools
#   C:\OSGeo4W       the same interpreter with no packages, laid out as in QGIS's installer for Windows
#   C:\rs-detector   a copy of the checkout, and the working folder
#   N:               a network drive, if WINE_MOUNTS=1
#   \\server\share   a network share
set -euo pipefail
. "$(dirname "$0")/common.sh"

[ "$(uname -sm)" = "Linux x86_64" ] || fail "The Windows tests need Linux on x86-64."
mkdir -p "$cache"
# Two of these run at once. The second must neither start apt again nor find a Wine that is half installed.
(
    flock 9
    for tool in wine:"wine wine64" ld:binutils setpriv:util-linux; do
        command -v "${tool%%:*}" >/dev/null || apt_install ${tool#*:} || fail "Run: apt-get install ${tool#*:}"
    done
) 9>"$cache/wine.lock"
built=$("$root/scripts/windows_pythons.sh")

WINEPREFIX=$(mktemp -d "$cache/windows-prefix-XXXXXX")
trap 'wineserver -k || true; wineserver -w; chmod -R u+rwX "$WINEPREFIX"; rm -rf "$WINEPREFIX"' EXIT
# Python's WMI query crashes Wine 8, so wbemprox is off. Wine's explorer.exe would keep pipes open.
export WINEDLLOVERRIDES=mscoree,mshtml,wbemprox,winedbg.exe,explorer.exe=
# NumPy needs Microsoft's C runtime. With that, Wine's own C++ runtime damages the heap when PyTorch throws.
WINEDLLOVERRIDES+=';ucrtbase,vcruntime140,vcruntime140_1,concrt140=n,b;msvcp140,msvcp140_1,msvcp140_atomic_wait=n'
export KMP_AFFINITY=disabled # PyTorch's OpenMP asks about processors in a way that Wine cannot answer.
# Wine asks its mount manager about every file that Python looks at, which nearly doubles the time to start.
[ "${WINE_MOUNTS:-}" = 1 ] || WINEDLLOVERRIDES=mountmgr.sys,$WINEDLLOVERRIDES
export WINEPREFIX WINEDEBUG=-all WINEPATH='C:\Python' LC_ALL=C.UTF-8 PROJ_NETWORK=OFF
export RS_DETECTOR_DATA=Z:$(realpath -m "${RS_DETECTOR_DATA:-$root/../shared/data}")
# Wine's own check of a certificate fails wherever it cannot ask about revocation, so uv makes the check.
export SSL_CERT_FILE=Z:${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
# These are meant for Linux. The tests have a model hub of their own.
unset DISPLAY WAYLAND_DISPLAY "${!PYTHON@}" "${!HF_HUB_@}"

cd "$WINEPREFIX"
{
    wine winecfg -v win10
    wine reg add 'HKLM\Software\Wine\Drives' /v n: /d network
    wine reg add 'HKCU\Software\Wine\Direct3D' /v renderer /d no3d # onnxruntime asks for the graphics cards.
    wineserver -w
} </dev/null >boot.log 2>&1 || fail "Wine does not start: $(cat boot.log)"
# Wine 8 lacks this DLL, which Rust code (pydantic-core, uv) imports. It only forwards one function.
if [ ! -e drive_c/windows/system32/bcryptprimitives.dll ]; then
    printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >random.def
    ld -m i386pep --shared -e 0 -o drive_c/windows/system32/bcryptprimitives.dll random.def
fi
mkdir -p dosdevices/unc/server/share drive_n drive_c/rs-detector
ln -s ../drive_n dosdevices/n:
ln -s "$built/Python" "$built/OSGeo4W" drive_c
git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --files-from - --ignore-failed-read -cf - | tar -C drive_c/rs-detector --no-same-owner -xf -

# Root may write anywhere, which no Windows user may.
as_user=()
[ "$(id -u)" != 0 ] || as_user=(setpriv --bounding-set -dac_override --inh-caps -dac_override)
# Wine's services start here, so that they hold no pipe of the command's.
"${as_user[@]}" sh -c 'wineserver --persistent && wine cmd /c exit' </dev/null >>boot.log 2>&1

cd drive_c/rs-detector
# Wine gives a program valid standard handles only for pipes and terminals. No stray process may hold the pipe.
(
    trap 'wineserver -k || true' EXIT
    "${as_user[@]}" "$@"
) </dev/null 2>&1 | cat
