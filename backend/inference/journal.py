"""The journal: finished tiles' unmerged objects on disk. It keeps memory flat and makes a run resumable."""

import json
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.files import companion, output_lock, write_failure
from backend.geometry.types import Bools
from backend.inference.runner import TileResult

UNKNOWN = "unknown"
"""A value of a fingerprint that is not compared, as when a server does not answer."""
_COMMIT_INTERVAL_S = 1.0
# Large pages take fewer system calls. `objects` is last, so that the other columns are read without it.
_SCHEMA = """
PRAGMA page_size = 65536;
CREATE TABLE IF NOT EXISTS run (fingerprint TEXT);
CREATE TABLE IF NOT EXISTS tile (
    image INTEGER, number INTEGER, checksum INTEGER, cap_score REAL, imagery BLOB, objects BLOB,
    PRIMARY KEY (image, number)
);
"""


class Journal:
    """The tiles of all the images of one run. `folder` also has room for the run's scratch files."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.db = db
        self.folder = folder
        self._last_commit = 0.0

    def commit_now_and_then(self) -> None:
        if time.monotonic() - self._last_commit > _COMMIT_INTERVAL_S:
            self.db.commit()
            self._last_commit = time.monotonic()

    def capped_tiles(self, min_score: float) -> int:
        """How many tiles may have more objects at `min_score` than the model had rows for."""
        return int(
            self.db.execute("SELECT count(*) FROM tile WHERE cap_score >= ?", (min_score,)).fetchone()[0]
        )


class JournalStore:
    """One image's tiles in a journal."""

    def __init__(self, journal: Journal, image: int) -> None:
        self._journal, self._image = journal, image

    def put(self, tile: TileResult) -> None:
        imagery = None if tile.imagery is None else tile.imagery.wkb
        self._journal.db.execute(
            "INSERT OR REPLACE INTO tile VALUES (?, ?, ?, ?, ?, ?)",
            (self._image, tile.number, tile.checksum, tile.cap_score, imagery, tile.objects),
        )
        self._journal.commit_now_and_then()

    def between(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        return self._journal.db.execute(
            "SELECT number, objects FROM tile "
            "WHERE image = ? AND number >= ? AND number < ? AND length(objects) ORDER BY number",
            (self._image, start, stop),
        ).fetchall()

    def imagery(self) -> Iterator[tuple[int, shapely.Geometry | None]]:
        query = "SELECT number, imagery FROM tile WHERE image = ?"
        for number, wkb in self._journal.db.execute(query, (self._image,)):
            yield number, wkb and shapely.from_wkb(wkb)

    def done(self, shape: tuple[int, int]) -> Bools:
        numbers = self._journal.db.execute("SELECT number FROM tile WHERE image = ?", (self._image,))
        done = np.zeros(shape, bool)
        done.flat[np.fromiter((number for (number,) in numbers), np.int64)] = True
        return done

    def checksum(self, index: int) -> int:
        query = "SELECT checksum FROM tile WHERE image = ? AND number = ?"
        return int(self._journal.db.execute(query, (self._image, index)).fetchone()[0])


def cannot_resume(out: Path, what: str) -> RSDetectorError:
    """The error for `--resume` after `what` has changed."""
    return RSDetectorError(
        f"Cannot resume {out}: {what} changed since that run. "
        "Restore it, or leave out --resume to start again."
    )


def journal_folder(out: Path) -> Path:
    """The hidden folder that holds the journal of the output `out`."""
    return companion(out, "partial")


@contextmanager
def open_journal(out: Path, fingerprint: dict[str, Any], resume: bool, keep: bool) -> Iterator[Journal]:
    """Hold the journal of the output `out`. It is removed on success, and after a failure unless `keep`.

    The keys of `fingerprint` name, for people, what must not change between a run and its resumption.
    """
    with output_lock(out):
        yield from _held_journal(out, fingerprint, resume, keep)


def _held_journal(out: Path, fingerprint: dict[str, Any], resume: bool, keep: bool) -> Iterator[Journal]:
    folder = journal_folder(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(out, error) from error
    worth_keeping = resume
    try:
        if not resume:
            for old in folder.glob("journal.sqlite*"):
                old.unlink()
        with closing(sqlite3.connect(folder / "journal.sqlite")) as db:
            _begin(db, out, fingerprint)
            try:
                yield Journal(db, folder)
            except BaseException:
                with suppress(sqlite3.Error):
                    db.commit()
                worth_keeping = keep and db.execute("SELECT 1 FROM tile").fetchone() is not None
                raise
        worth_keeping = False
    except sqlite3.OperationalError as error:
        raise write_failure(out, error) from error
    except sqlite3.DatabaseError as error:
        raise RSDetectorError(
            f"The journal in {folder} is damaged. Leave out --resume to start again."
        ) from error
    finally:
        if not worth_keeping:
            shutil.rmtree(folder, ignore_errors=True)


def _begin(db: sqlite3.Connection, out: Path, fingerprint: dict[str, Any]) -> None:
    db.executescript(_SCHEMA)
    text = json.dumps(fingerprint)
    if stored := db.execute("SELECT fingerprint FROM run").fetchone():
        then, now = json.loads(stored[0]), json.loads(text)
        known = (name for name in now if UNKNOWN not in (then.get(name), now[name]))
        if changed := [name for name in known if then.get(name) != now[name]]:
            raise cannot_resume(out, changed[0])
    else:
        db.execute("INSERT INTO run VALUES (?)", (text,))
        db.commit()
