"""Reads text, JSON, XML, YAML and numbers, within limits that keep a wrong file from exhausting memory."""

import io
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import yaml
from defusedxml import ElementTree
from numpy.typing import NDArray

from backend.errors import RSDetectorError
from backend.geo.vectors import check_count, check_size

MAX_BYTES = 200 * 10**6
MAX_YAML_BYTES = 10**6
MAX_DEPTH = 100
MAX_PARTS = 10_000_000
"""The lists and objects of a JSON file, or the tags of an XML file."""

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_NOT_JSON_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


class NotLabelsError(RSDetectorError):
    """A file is sound, but in no label format. In a folder, it may be metadata."""


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """A whole file. Raises `RSDetectorError` if it cannot be read or is too large."""
    check_size(path, max_bytes)
    return path.read_bytes()


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """A file in UTF-8, UTF-16 or Windows-1252. Raises `RSDetectorError` for anything that is not text."""
    data = read_bytes(path, max_bytes)
    try:
        return data.decode(
            chardet.detect(data, max_bytes=max_bytes, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        )
    except UnicodeDecodeError:
        raise RSDetectorError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        ) from None


def read_rows(path: Path) -> str:
    """The text of a file with one label on each line, if it has no more lines than the limit."""
    text = read_text(path)
    check_count(path, max(text.count("\n"), text.count("\r")) - 1)
    return text


def check_structure(path: Path, depth: int, parts: int = 0) -> None:
    """Raise `RSDetectorError` if a file is nested too deeply or has too many parts."""
    if depth > MAX_DEPTH:
        raise RSDetectorError(
            f"{path} is nested more than {MAX_DEPTH} levels deep, which is the limit. Check that it is the "
            "right file."
        )
    if parts > MAX_PARTS:
        raise RSDetectorError(f"{path} has more than the limit of {MAX_PARTS:,} elements. Split it.")


def read_json(path: Path) -> Any:
    """A JSON file's value. Raises `RSDetectorError` if it is invalid or past a limit."""
    text = read_text(path)
    marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_JSON_STRUCTURE)
    codes = np.frombuffer(marks, np.uint8)
    is_quote = codes == ord('"')
    brackets = codes[~(is_quote | np.logical_xor.accumulate(is_quote))]
    check_structure(path, 0, len(brackets) // 2)
    check_structure(path, np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))
    try:
        return json.loads(text)
    except ValueError as error:
        raise RSDetectorError(
            f"{path} is not valid JSON ({error}). Correct it, or export it again."
        ) from None


def read_xml(path: Path) -> Any:
    """The root element, with tags in lower case and without namespaces.

    Raises:
        RSDetectorError: If the file is invalid, declares entities or is past a limit.
    """
    data, depth = read_bytes(path).lstrip(), 0
    check_structure(path, 0, data.count(b"<"))
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(data), ("start", "end")):
            depth += 1 if event == "start" else -1
            check_structure(path, depth)
            if event == "end":
                element.tag = element.tag.rpartition("}")[2].casefold()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise RSDetectorError(
            f"{path} is not readable XML ({error}). Save it again from the labelling tool, as UTF-8."
        ) from None
    return element  # The root ends last.


def read_yaml(path: Path) -> Any:
    """A YAML file's value. Every scalar stays text, so that a class named "no" does not become False."""
    text, depth = read_text(path, MAX_YAML_BYTES), 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            check_structure(path, depth)
        return yaml.load(text, yaml.BaseLoader)  # nosec B506
    except yaml.YAMLError as error:
        raise RSDetectorError(
            f"{path} is not valid YAML ({' '.join(str(error).split())}). Correct it."
        ) from None


def thousands_mark(texts: Iterable[str], likely_decimal: str = "") -> str:
    """The mark that groups thousands in these numbers, as "1.234,5" shows the point to do; or "".

    Raises:
        ValueError: With the number, if one such as "1,234" stands among whole numbers under a thousand, and
            so may have either kind of mark. "1.234" is in doubt only if `likely_decimal` is the comma.
    """
    doubtful, decimal_marks, whole_lengths = {}, set(), set()
    for text in texts:
        marks = re.findall("[.,]", text)
        if not marks:
            whole_lengths.add(len(text) * text.isdigit())
        elif not _GROUPED.fullmatch(text):
            decimal_marks.add(marks[-1])
        elif len(marks) > 1:
            return marks[0]
        else:
            doubtful[marks[0]] = text
    for mark in sorted(doubtful.keys() - decimal_marks):
        if decimal_marks:
            return mark
        if 0 < max(whole_lengths, default=0) <= 3 and "," in (mark, likely_decimal):
            raise ValueError(doubtful[mark])
    return ""


def number(text: Any, thousands: str = "") -> float:
    """A finite number with a decimal point or a decimal comma. Raises ValueError for anything else."""
    try:
        value = math.nan if thousands else float(text)
    except (ValueError, TypeError, OverflowError):
        value = math.nan
    if math.isnan(value):
        digits = "".join(unicodedata.normalize("NFKC", str(text)).split())
        digits = digits.replace("\N{MINUS SIGN}", "-").replace("'", "")
        if thousands and _GROUPED.fullmatch(digits):
            digits = digits.replace(thousands, "")
        value = float(digits.replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def numbers(values: Iterable[Any], thousands: str = "") -> list[float]:
    """Each as a number, or NaN where it is none. A shape with a NaN is dropped and reported."""
    found = []
    for value in values:
        try:
            found.append(number(value, thousands))
        except ValueError:
            found.append(math.nan)
    return found


def as_text(value: Any) -> str:
    """A field's value as text. Whole numbers may be stored as floats, and 3.0 must still be the class 3."""
    if hasattr(value, "tolist"):  # GDAL gives a field of lists as arrays.
        value = value.tolist()
    if value is None or value != value:
        return ""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def column_as_text(values: NDArray[Any]) -> list[str]:
    """`as_text` of each value of a field. Text that repeats is held once, as a class name does."""
    if values.dtype.kind == "f":
        return [f"{value:.15g}" if value == value else "" for value in values.tolist()]
    known: dict[str, str] = {}
    return [known.setdefault(v, v) if type(v) is str else as_text(v) for v in values.tolist()]


def is_yes(value: Any) -> bool:
    """Whether a flag such as `difficult` is set."""
    return as_text(value).strip().casefold() not in ("", "0", "0.0", "false", "no", "none", "nan")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write a UTF-8 file with Unix line ends, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
