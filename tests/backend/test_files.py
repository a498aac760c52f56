import errno
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import PureWindowsPath

import psutil
import pytest

from backend import files
from backend.errors import RSDetectorError
from backend.files import check_writable, output_lock, replacing, write_failure

HOLD_LOCK = """
import pathlib, sys
from backend.files import output_lock
with output_lock(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_a_second_run_is_refused_until_the_first_is_killed(tmp_path):
    out = tmp_path / "m.onnx"
    command = [sys.executable, "-c", HOLD_LOCK, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        for _ in range(2):
            with pytest.raises(RSDetectorError, match="Another run is writing"), output_lock(out):
                pass
        first.kill()
    with output_lock(out), output_lock(tmp_path / "new" / "folder" / "other.onnx"):
        out.touch()
    assert list(tmp_path.iterdir()) == [out]


def test_the_longest_legal_name_is_written(tmp_path):
    out = tmp_path / ("é" * 125 + ".onnx")
    with output_lock(out), replacing(out) as staged:
        staged.write_text("whole")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_scratch_folder_is_not_private(tmp_path):
    (tmp_path / "plain").mkdir()
    with files.scratch_folder(tmp_path) as folder:
        assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x" * 300 + ".gpkg", "too long"),
        ("x" * 300 + "/a.gpkg", "too long"),
        ("a\0.gpkg", "does not allow that name"),
        ("file/a.gpkg", "but a file"),
        (".", "is a folder"),
    ],
    ids=["long name", "long folder", "null", "file as folder", "folder"],
)
def test_a_path_that_cannot_be_written_is_refused_and_nothing_is_left(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(RSDetectorError, match=message):
        check_writable(tmp_path / name)
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]


@pytest.mark.parametrize(
    "name", ["a?.gpkg", "12:30.gpkg", "nul.gpkg", r"C:\COM1\a.csv", r"x.\a.csv", "a.csv "]
)
def test_names_that_windows_forbids_are_refused(name):
    with pytest.raises(RSDetectorError, match="does not allow that name"):
        check_writable(PureWindowsPath(name))


@pytest.mark.parametrize("name", [r"C:\!GIS\plot[1].gpkg", r"..\console.csv", r"\\server\share\50%.csv"])
def test_ordinary_windows_names_are_legal(name):
    assert not files._is_illegal(PureWindowsPath(name))


def test_a_missing_drive_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda _: False)
    with pytest.raises(RSDetectorError, match="drive or network share is not available"):
        check_writable(tmp_path / "a.gpkg")


def windows_error(code, *names):
    error = OSError(errno.EACCES, "Windows says no", *names)
    error.winerror = code
    return error


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.ENOSPC, "?"), "disk is full"),
        (OSError(errno.EACCES, "?"), "no permission"),
        (OSError(errno.EROFS, "?"), "read-only"),
        (windows_error(32), "another program"),
        (windows_error(5, "staged", None, "a.gpkg"), "another program"),
        (windows_error(5), "no permission"),
        (windows_error(123), "does not allow that name"),
        (windows_error(64), "network share"),
        (RuntimeError(f"Failed to create file: {os.strerror(errno.ENOSPC)}"), "disk is full"),
        (RuntimeError("Field name too wide."), "Field name too wide. Try another"),
    ],
)
def test_a_failure_gives_its_own_cause(tmp_path, error, cause):
    (tmp_path / "a.gpkg").touch()
    message = str(write_failure(tmp_path / "a.gpkg", error))
    assert cause in message
    assert ("disk space" in message) == (cause == "disk is full")


def test_a_locked_database_is_in_use(tmp_path):
    path = tmp_path / "a.gpkg"
    with closing(sqlite3.connect(path)) as first, closing(sqlite3.connect(path, timeout=0)) as second:
        first.execute("BEGIN EXCLUSIVE")
        with pytest.raises(sqlite3.OperationalError) as caught:
            second.execute("CREATE TABLE t (a)")
    assert "another program" in str(write_failure(path, caught.value))


@pytest.mark.skipif(
    sys.platform == "win32", reason="Wine has no links, and Windows no mounts; test_windows.py has shares"
)
@pytest.mark.parametrize(
    ("system", "is_share"), [("cifs", True), ("nfs4", True), ("smbfs", True), ("ext4", False)]
)
def test_a_mounted_share_is_told_from_a_local_disk(tmp_path, monkeypatch, system, is_share):
    assert not files.is_on_network_share(tmp_path / "a.gpkg")
    mounts = psutil.disk_partitions(all=True)
    mounts.append(mounts[0]._replace(mountpoint=str(tmp_path.resolve() / "gis"), fstype=system))
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    (tmp_path / "link").symlink_to(tmp_path / "gis")

    assert files.is_on_network_share(tmp_path / "link" / "plots" / "a.gpkg") == is_share
    assert not files.is_on_network_share(tmp_path / "gis 2" / "a.gpkg")


def test_only_a_writable_file_can_be_changed(tmp_path):
    path = tmp_path / "a.gpkg"
    path.touch()
    assert files.can_change(path)
    path.chmod(0o444)
    assert not files.can_change(path)
    assert list(tmp_path.iterdir()) == [path]
