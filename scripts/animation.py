"""Join the screenshots of a search by example into a captioned GIF: `animation.py FOLDER OUT.gif`.

scripts/screenshots.py runs this with the backend's Python, since QGIS's may lack Pillow.
"""

import json
import sys
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_WIDTH_PX, _CAPTION_PX = 840, 44
_POINTER = [(0, 0), (0, 22), (5, 17), (9, 26), (13, 24), (9, 16), (16, 16)]
_CAPTIONS = {
    "begin": ("Press Find by example, and name your object", 1800),
    "draw": ("Drag a box around a few of them", 700),
    "suggested": ("Suggestions appear, and improve with each box", 1400),
    "accept": ("S shows a doubtful one: A accepts it", 1500),
    "reject": ("S shows a doubtful one: R rejects it", 1500),
    "find all": ("Press Find all", 1400),
    "whole": ("The whole image is searched, and the model is saved", 3500),
}
"""What is said under each kind of step, and for how many milliseconds it shows."""


def _frame(folder: Path, step: dict[str, Any]) -> Image.Image:
    shot = Image.open(folder / f"{step['name']}.png").convert("RGB")
    if step["pointer"]:
        x, y = step["pointer"]
        ImageDraw.Draw(shot).polygon([(x + dx, y + dy) for dx, dy in _POINTER], "white", "black", 2)
    shot.thumbnail((_WIDTH_PX, _WIDTH_PX), Image.Resampling.LANCZOS)
    frame = Image.new("RGB", (shot.width, shot.height + _CAPTION_PX), "#24303a")
    frame.paste(shot)
    middle = (shot.width / 2, shot.height + _CAPTION_PX / 2)
    ImageDraw.Draw(frame).text(middle, _CAPTIONS[step["doing"]][0], "white", ImageFont.load_default(22), "mm")
    return frame


def animate(folder: Path, out: Path) -> None:
    """All frames share one palette, undithered, so that each stores only what has changed."""
    steps = json.loads((folder / "outcome.json").read_text())["result"]["steps"]
    steps = [step for step in steps if step["doing"] in _CAPTIONS]
    frames = [_frame(folder, step) for step in steps]
    width, height = frames[0].size
    sheet = Image.new("RGB", (width, height * len(frames)))
    for number, frame in enumerate(frames):
        sheet.paste(frame, (0, number * height))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [_CAPTIONS[step["doing"]][1] for step in steps]
    first.save(out, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


if __name__ == "__main__":
    animate(*map(Path, sys.argv[1:]))
