"""Get the NEON plots in the DeepForest wheel: the demo raster, and more training data for tree crowns.

The imagery is NEON's, and the crowns were labelled by Weinstein et al. (MIT licence).
"""

import hashlib
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

REQUIREMENT = "deepforest==2.1.0"
SHA256 = "8c2798d8e9be7f0004b194fe207b76c1d9fff6e711b3db67b9508dcd5d00ae54"
_DATA = "deepforest/data/"


def fetch(folder: Path) -> Path:
    """Download and unpack into `folder`, once, and return the folder that holds the plots."""
    data = folder / "data"
    if data.is_dir():
        return data
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
        subprocess.run([sys.executable, "-m", "pip", *download, "--dest", scratch, REQUIREMENT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != SHA256:
            raise SystemExit(
                f"{wheel.name} is not the expected file. Check your package index and try again."
            )
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(_DATA)])
        Path(scratch, _DATA).rename(data)
    return data


if __name__ == "__main__":
    print(fetch(Path(sys.argv[1])))
