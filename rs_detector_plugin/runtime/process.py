"""The one place that starts a process, so that each is clean, windowless, cancellable and accounted for."""

from __future__ import annotations

import queue
import subprocess  # nosec B404
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from qgis.core import QgsFeedback

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime.environment import child_environment
from rs_detector_plugin.runtime.process_group import ProcessGroup
from rs_detector_plugin.translation import tr

_POLL_S = 0.05
_GRACE_S = 0.5
_LAST_POLLS = 40
"""How long to wait for the last lines of a program that has ended, if another process holds its pipes."""
_running: set[Child] = set()


class Child:
    """A running program. Closing its input asks it to stop, so it also stops if QGIS crashes."""

    def __init__(self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> None:
        try:
            # A list of arguments and no shell: no text of the user's is ever interpreted.
            self._process = subprocess.Popen(  # nosec B603
                [str(part) for part in command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**child_environment(), **(variables or {})},
                **ProcessGroup.OPTIONS,
            )
            self._group = ProcessGroup(self._process)
        except OSError as error:
            raise PluginError(tr("Cannot start {0}: {1}.").format(command[0], error.strerror)) from error
        _running.add(self)
        self._writing = threading.Lock()
        self._lines: queue.SimpleQueue[tuple[bool, str] | None] = queue.SimpleQueue()
        for stream, is_stderr in ((self._process.stdout, False), (self._process.stderr, True)):
            threading.Thread(target=self._read, args=(stream, is_stderr), daemon=True).start()

    def _read(self, stream: IO[bytes], is_stderr: bool) -> None:
        with stream:
            for line in stream:
                self._lines.put((is_stderr, line.decode("utf-8", "replace").rstrip()))
        self._lines.put(None)

    def lines(self, feedback: QgsFeedback) -> Iterator[tuple[bool, str]]:
        """Yield (is_stderr, line) until the program ends, and an empty line whenever it is quiet."""
        open_streams, last_polls = 2, _LAST_POLLS
        while True:
            if feedback.isCanceled():
                raise Cancelled
            try:
                line = self._lines.get(timeout=_POLL_S if open_streams else _POLL_S / 10)
            except queue.Empty:
                if self.status is not None:
                    if not open_streams or not last_polls:
                        return
                    self._group.kill()  # A worker that outlives its parent would hold the pipes open.
                    last_polls -= 1
                line = (False, "")
            if line is None:
                open_streams -= 1
            else:
                yield line

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def send(self, line: str) -> None:
        """Write a line to the program's input. If it has ended, `lines` will tell."""
        with self._writing, suppress(OSError, ValueError):
            if self._process.stdin is not None:
                self._process.stdin.write(f"{line}\n".encode())
                self._process.stdin.flush()

    def ask_to_stop(self) -> None:
        if self._process.stdin is not None:
            with suppress(OSError):
                self._process.stdin.close()

    def end(self, grace_s: float = _GRACE_S) -> None:
        """Ask the program to stop, and kill it if it has not within `grace_s`."""
        self.ask_to_stop()
        try:
            self._process.wait(grace_s)
        except subprocess.TimeoutExpired:
            self._group.kill()
            self._process.kill()
            self._process.wait()
        _running.discard(self)

    def end_in_background(self, grace_s: float) -> None:
        """Return at once, and leave the program `grace_s` to save its work."""
        self.ask_to_stop()
        threading.Thread(target=self.end, args=(grace_s,), daemon=True).start()


def output_of(command: Sequence[str | Path], feedback: QgsFeedback, limit_s: float = 120) -> str:
    """Run a short command and return its standard output. Raise with its last words if it fails."""
    child = Child(command)
    deadline = time.monotonic() + limit_s
    output: list[str] = []
    last_words = ""
    try:
        for is_stderr, line in child.lines(feedback):
            if time.monotonic() > deadline:
                raise PluginError(tr("{0} did not answer in {1} seconds.").format(command[0], limit_s))
            if line and is_stderr:
                last_words = line
            elif line:
                output.append(line)
    finally:
        child.end(0)
    if child.status != 0:
        raise PluginError(last_words or tr("{0} ended with status {1}.").format(command[0], child.status))
    return "\n".join(output)


def end_all(grace_s: float = 3.0) -> None:
    """End every process that the plugin started."""
    children = list(_running)
    for child in children:
        child.ask_to_stop()
    deadline = time.monotonic() + grace_s
    for child in children:
        child.end(max(0.0, deadline - time.monotonic()))
