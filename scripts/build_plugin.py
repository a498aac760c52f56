"""Build the zip that QGIS installs: `python scripts/build_plugin.py [dist/rs_detector_plugin.zip]`."""

import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scripts.translations import compile_qm, read_ts

ROOT = Path(__file__).resolve().parents[1]
TOP = "rs_detector_plugin"
MAX_BYTES = 25_000_000
"""The limit of plugins.qgis.org."""


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in parts):
            yield path


def _manual() -> list[Path]:
    """The pages that Help shows, and the pictures in them."""
    pages = sorted((ROOT / "docs").glob("*.md"))
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    return [*pages, *(path for path in _files(ROOT / "docs" / "images") if f"(images/{path.name})" in text)]


def _contents() -> Iterator[tuple[str, bytes]]:
    """Each file's name inside the top folder, and its bytes."""
    for path in _files(ROOT / TOP):
        name = path.relative_to(ROOT / TOP)
        if path.suffix == ".ts":
            yield name.with_suffix(".qm").as_posix(), compile_qm(read_ts(path))
        else:
            yield name.as_posix(), path.read_bytes()
    for path in [ROOT / "metadata.txt", ROOT / "LICENSE", *_files(ROOT / "backend"), *_manual()]:
        yield path.relative_to(ROOT).as_posix(), path.read_bytes()


def build(out: Path) -> Path:
    """The same source gives the same bytes."""
    out.parent.mkdir(parents=True, exist_ok=True)
    staged = out.with_suffix(".part")
    with zipfile.ZipFile(staged, "w") as archive:
        for name, data in _contents():
            entry = zipfile.ZipInfo(f"{TOP}/{name}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    size = staged.stat().st_size
    if size > MAX_BYTES:
        staged.unlink()
        raise SystemExit(
            f"The zip has {size:,} bytes, over the limit of {MAX_BYTES:,}. Bundle smaller models."
        )
    return staged.replace(out)


if __name__ == "__main__":
    print(build(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist" / f"{TOP}.zip"))
