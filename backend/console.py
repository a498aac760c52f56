"""What all commands share: progress on a terminal or as JSON lines, cancelling, and exit statuses."""

import atexit
import gc
import glob
import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from backend.cancelling import EXIT_CANCELLED, cancel_when_stdin_closes, cancellable
from backend.errors import RSDetectorError
from backend.reporting import Reporter

if TYPE_CHECKING:
    from rich.progress import Progress

EXIT_BAD_INPUT = 2
_OUTPUT_FLAGS = {"--out", "--report", "--preview", "--json"}
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_SHELL_EXPANDS = os.name != "nt"
_CALLERS_REPORTER: ContextVar[Reporter | None] = ContextVar("reporter", default=None)

EventsOption = Annotated[
    bool, typer.Option("--events", help="Print JSON lines for a program, and stop when its pipe closes.")
]


class TerminalReporter(Reporter):
    """Text on standard output; warnings and, on a terminal, a progress bar on standard error."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def progress(self, stage: str, done: float, total: float) -> None:
        if not sys.stderr.isatty():
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self._bar.add_task(stage)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=stage, completed=done, total=total)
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
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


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
            # One write, so that Ctrl-C cannot come between a line and its end.
            print(json.dumps({"event": event, **fields}) + "\n", end="", flush=True)

    def close(self) -> None:
        """Nothing is buffered."""


@contextmanager
def reporting(events: bool) -> Iterator[Reporter]:
    """Run a command's body with its reporter, and turn bad input and cancelling into exit statuses."""
    if (callers := _CALLERS_REPORTER.get()) is not None:
        yield callers
        return
    reporter = EventReporter() if events else TerminalReporter()
    try:
        with cancellable():
            if events:
                cancel_when_stdin_closes()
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


def _expand(argument: str) -> list[str]:
    """What a POSIX shell makes of `~`, `*` and `?`. Brackets, `%` and `$` are legal in Windows file names."""
    if argument.startswith(("~/", "~\\")):
        argument = os.path.expanduser(argument)  # noqa: PTH111
    if not {"*", "?"} & set(argument) or "://" in argument or os.path.lexists(argument):
        return [argument]
    return sorted(glob.glob(argument.replace("[", "[[]"), recursive=True)) or [argument]  # noqa: PTH207


class _Command(TyperCommand):
    """On Windows, where the shell does not, expands wildcards in the arguments that name inputs."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not _SHELL_EXPANDS:
            with_values = (param for param in self.params if not getattr(param, "is_flag", False))
            outputs = _OUTPUT_FLAGS.intersection(flag for param in with_values for flag in param.opts)
            args = [
                path
                for before, argument in zip(["", *args], args, strict=False)
                for path in (
                    [argument] if before in outputs and {"*", "?"} & set(argument) else _expand(argument)
                )
            ]
        return super().parse_args(ctx, args)


def _make_app(commands: Mapping[str, Callable[..., None]], parser: type[TyperCommand]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for name, command in commands.items():
        app.command(name, cls=parser)(command)
    return app


def _collect_garbage_seldom() -> None:
    """Imports and layers make many lasting objects, which Python searches for cycles again and again.

    It does so once more as it exits.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def run_commands(commands: Mapping[str, Callable[..., None]]) -> None:
    """Run a program with these commands, by name. If there is only one, its name is not typed."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives a pipe or a file its ANSI code page, which cannot hold every class or file name.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    _collect_garbage_seldom()
    # Typer's own expansion would read plot[1].tif as plot1.tif, and replace %NAME% in any argument.
    _make_app(commands, _Command)(windows_expand_args=False)


def run(command: Callable[..., None]) -> None:
    """Run one command as a program."""
    run_commands({command.__name__: command})


def run_within(command: Callable[..., None], arguments: Sequence[str], reporter: Reporter) -> None:
    """Run a command in the calling thread of a program that goes on afterwards.

    `arguments` are parsed as on the command line, with no wildcards, and the command reports to `reporter`.
    Signals and standard input are left alone, and `KeyboardInterrupt` passes through.

    Raises:
        RSDetectorError: The arguments cannot be parsed, or the command raises it.
    """
    parser = typer.main.get_command(_make_app({command.__name__: command}, TyperCommand))
    try:
        context = parser.make_context(command.__name__, list(arguments), help_option_names=[])
    except Exception as error:  # Typer's usage errors have no public base class.
        raise RSDetectorError(getattr(error, "format_message", error.__str__)()) from error
    token = _CALLERS_REPORTER.set(reporter)
    try:
        with context:
            parser.invoke(context)
    finally:
        _CALLERS_REPORTER.reset(token)
