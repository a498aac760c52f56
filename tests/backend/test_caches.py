import os

import pytest

from backend.caches import FOLDER_VARIABLE, CachedBytes


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_found_by_its_whole_key_alone():
    CachedBytes(b"ab", b"c").write(b"content")
    assert CachedBytes(b"ab", b"c").read() == b"content"
    assert CachedBytes(b"a", b"bc").read() is None


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b.replace(b"tent", b"text"), lambda b: b""])
def test_a_damaged_entry_counts_as_missing(folder, damage):
    CachedBytes(b"key").write(b"content")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert CachedBytes(b"key").read() is None


def test_a_folder_that_cannot_be_made_is_no_error(folder):
    folder.write_text("a file")
    CachedBytes(b"key").write(b"content")
    assert CachedBytes(b"key").read() is None


def test_only_the_newest_entries_stay_and_other_files_are_left_alone(folder):
    folder.mkdir()
    (folder / "notes.txt").write_text("mine")
    for number in range(20):
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        CachedBytes(bytes([number])).write(b"content")
    assert [number for number in range(20) if CachedBytes(bytes([number])).read()] == list(range(4, 20))
    assert (folder / "notes.txt").exists()
