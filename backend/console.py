"""What all commands share: progress on a terminal or as JSON lines, cancelling, and exit statuses."""

import _thread
import json
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress, TaskID

from backend.errors import RSDetectorError
from backend.reporting import Reporter

EXIT_BAD_INPUT = 2
EXIT_CANCELLED = 130

EventsOption = Annotated[
    bool, typer.Option("--events", help="Print JSON lines for a program, and stop when its pipe closes.")
]


class TerminalReporter(Reporter):
    """Text on standard output; warnings and, on a terminal, a progress bar on standard error."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._task: TaskID | None = None

    def progress(self, stage: str, done: float, total: float) -> None:
        if self._task is None:
            self._bar.start()
            self._task = self._bar.add_task(stage)
        self._bar.update(self._task, description=stage, completed=done, total=total)
        if done >= total:
            self.close()

    def info(self, text: str) -> None:
        print(text, flush=True)

    def warn(self, text: str) -> None:
        print(f"Warning: {text}", file=sys.stderr, flush=True)

    def fail(self, text: str) -> None:
        self.close()
        print(f"Error: {text}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._task is not None:
            if not self._bar.disable:
                self._bar.stop()
            self._bar.remove_task(self._task)
            self._task = None


class EventReporter(Reporter):
    """One JSON object a line on standard output."""

    _PROGRESS_INTERVAL_S = 0.1

    def __init__(self) -> None:
        self._last_progress = 0.0

    def progress(self, stage: str, done: float, total: float) -> None:
        now = time.monotonic()
        if done >= total or now - self._last_progress >= self._PROGRESS_INTERVAL_S:
            self._last_progress = now
            self.data("progress", stage=stage, done=done, total=total)

    def info(self, text: str) -> None:
        self.data("info", text=text)

    def warn(self, text: str) -> None:
        self.data("warning", text=text)

    def fail(self, text: str) -> None:
        self.data("error", text=text)

    def data(self, event: str, **fields: Any) -> None:
        # A job whose reader has gone must still be able to save its work.
        with suppress(OSError):
            print(json.dumps({"event": event, **fields}), flush=True)

    def close(self) -> None:
        """Nothing is buffered."""


def _cancel_when_stdin_closes() -> None:
    """Tie this process to the program that holds its input pipe, so that it is never orphaned."""
    mode = os.fstat(0).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        return
    # On Windows, loading a DLL blocks while another thread reads descriptor 0, so read a copy.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        with suppress(OSError):
            while os.read(pipe, 1024):
                pass
        _thread.interrupt_main(signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def reporting(events: bool) -> Iterator[Reporter]:
    """Run a command's body with its reporter, and turn bad input and cancelling into exit statuses."""
    reporter = EventReporter() if events else TerminalReporter()
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if events:
            _cancel_when_stdin_closes()
        yield reporter
    except RSDetectorError as error:
        reporter.fail(str(error))
        raise SystemExit(EXIT_BAD_INPUT) from None
    except KeyboardInterrupt:
        reporter.close()
        reporter.info("Cancelled.")
        raise SystemExit(EXIT_CANCELLED) from None
    finally:
        reporter.close()


def parse_bands(text: str | None) -> tuple[int, ...] | None:
    """Read the value of `--bands`."""
    if text is None:
        return None
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise RSDetectorError(
            f"--bands {text} is not a list of band numbers. Write it as in --bands 3,2,1."
        ) from None


def make_app() -> typer.Typer:
    """An application with plain help and plain tracebacks."""
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def run(command: Callable[..., None]) -> None:
    """Run one command as a program."""
    app = make_app()
    app.command()(command)
    app()
