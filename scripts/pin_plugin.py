"""Regenerate the versions that the plugin installs: `.venv/bin/python scripts/pin_plugin.py`.

It resolves pyproject.toml with uv, holding PyTorch and ONNX at the versions that `make setup` installed and
the tests ran on. It fails unless every pin has a wheel for each computer and Python that set-up supports.
"""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PINS = ROOT / "rs_detector_plugin" / "setup" / "pins"
HEADER = "# Written by scripts/pin_plugin.py.\n"
UV_VERSION = "0.14.0"
UV_TAGS = r"win_amd64|macosx_\w+_arm64|manylinux\w+_(x86_64|aarch64)"
PLATFORMS = (
    "x86_64-pc-windows-msvc",
    "aarch64-apple-darwin",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
)
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
TESTED = ("torch", "torchvision", "timm", "onnx", "onnxruntime")
OLDEST_MACOS = "14.0"
LIMITS = ("rasterio<1.5.2",)
"""Later releases have no wheel for the oldest macOS."""
RUNTIMES = "msvc-runtime>=14.40; sys_platform == 'win32'"
"""What a computer with only QGIS on it may lack. setup/windows_site.py loads it."""
TORCH = re.compile(r"torch(vision)?==")
# Each build of torch names its own CUDA libraries, so these are left for it to choose.
CUDA = re.compile(r"nvidia-|cuda-|triton==")


def resolve(uv: Path, *arguments: str | Path) -> list[str]:
    options = [
        "--no-config",
        "--system-certs",
        "--quiet",
        "--no-header",
        "--no-annotate",
        "--only-binary=:all:",
    ]
    command = [uv, "pip", "compile", *options, "--python", sys.executable, *arguments]
    variables = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=variables)
    return done.stdout.splitlines()


def uv_wheels() -> list[str]:
    with urllib.request.urlopen("https://pypi.org/simple/uv/") as reply:
        links = re.findall(rf"/(uv-{re.escape(UV_VERSION)}-[^/#]+)#sha256=(\w+)", reply.read().decode())
    return [f"{digest} {name}" for name, digest in sorted(links) if re.search(UV_TAGS, name)]


def write(name: str, lines: list[str]) -> None:
    (PINS / name).write_text(HEADER + "".join(f"{line}\n" for line in lines), encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, f"uv=={UV_VERSION}"]
        subprocess.run(install, check=True)
        uv = Path(folder, "bin", "uv")
        constraints, runtimes = Path(folder, "constraints.txt"), Path(folder, "runtimes.txt")
        runtimes.write_text(RUNTIMES)
        universal = ("pyproject.toml", runtimes, "--universal", "--python-version", PYTHONS[0])
        tested = (f"{name}=={version(name).partition('+')[0]}" for name in TESTED)
        constraints.write_text("\n".join([*tested, *LIMITS]))
        everything = resolve(uv, *universal, "--extra", "train", "-c", constraints)
        constraints.write_text("\n".join(everything))
        detect = resolve(uv, *universal, "-c", constraints)
        rest = [line for line in everything if line not in detect and not CUDA.match(line)]
        write("detect.txt", detect)
        write("train.txt", [line for line in rest if not TORCH.match(line)])
        write("torch.txt", [line for line in rest if TORCH.match(line)])
        write("uv.txt", uv_wheels())
        files = [PINS / name for name in ("detect.txt", "train.txt", "torch.txt")]
        for platform in PLATFORMS:
            for python in PYTHONS:
                resolve(uv, *files, "--python-platform", platform, "--python-version", python)
            print(f"Every pin has a wheel for {platform}.")


if __name__ == "__main__":
    main()
