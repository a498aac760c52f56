"""Making Ctrl-C, SIGTERM and a closed input pipe end a command with status 130, whatever it is doing.

This module is imported before any other, so it uses the standard library alone.
"""

import _thread
import atexit
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader
from types import FrameType
from typing import Any

from backend.errors import RSDetectorError

EXIT_CANCELLED = 130

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RETRY_S = 0.05
_STALL_S = 4.0
_STALL_CPU_S = 0.15
"""A cancelled process that computes less than this in `_STALL_S` is stalled, and not saving its work."""


class _Cancelled(KeyboardInterrupt):
    """Once a plain `KeyboardInterrupt` has passed through `exec`, Python overrides the exit status."""


def exit_on_signals_if_command() -> None:
    """If this process is one of our commands, let a signal end it at once until its job begins.

    A program that only imports the backend keeps its own handlers.
    """
    program = (getattr(sys, "argv", None) or [""])[0]
    if program == "-m":  # Python is still importing the package of the module that it was asked to run.
        is_command = sys.orig_argv[-len(sys.argv)].removeprefix("-m").split(".")[0] == "backend"
    else:
        is_command = os.path.basename(program).removesuffix(".exe") == "rs-detector"  # noqa: PTH119
    if is_command:
        _handle(_exit_at_once)


def _handle(handler: Callable[[int, FrameType | None], None] | int) -> None:
    for number in _SIGNALS:
        # A shell has its background jobs ignore Ctrl-C.
        if number != signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _exit_at_once(*_: object) -> None:
    os._exit(EXIT_CANCELLED)


@contextmanager
def cancellable() -> Iterator[None]:
    """Turn a signal into a `KeyboardInterrupt` that leaves the block, so that a job can save its work.

    Libraries that are interrupted while they load may raise another error in its place, or lose it.
    """
    signalled = False

    def interrupt(_number: int, frame: FrameType | None) -> None:
        nonlocal signalled
        signalled = True
        if not _is_loading_extension(frame):
            raise _Cancelled
        _interrupt_soon()

    def on_lost_error(lost: Any) -> None:
        _interrupt_soon() if lost.exc_type is _Cancelled else earlier_hook(lost)

    earlier_hook, earlier = sys.unraisablehook, [signal.getsignal(number) for number in _SIGNALS]
    is_command = _exit_at_once in earlier
    if is_command:
        _exit_if_stalled_after_signal()
    try:
        sys.unraisablehook = on_lost_error
        _handle(interrupt)
        yield
    except Exception as error:
        if signalled and not isinstance(error, RSDetectorError):
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = earlier_hook
        if is_command:
            _handle(lambda *_: None)  # The job is over, and its exit status stands.
            atexit.register(_handle, signal.SIG_IGN)  # Python drops its handlers as it shuts down.
        else:
            for number, handler in zip(_SIGNALS, earlier, strict=True):
                signal.signal(number, handler)


def _is_loading_extension(frame: FrameType | None) -> bool:
    """An exception in the middle of a compiled module's set-up can abort the process."""
    loading = (ExtensionFileLoader.create_module.__code__, ExtensionFileLoader.exec_module.__code__)
    while frame is not None and frame.f_code not in loading:
        frame = frame.f_back
    return frame is not None


def _interrupt_soon() -> None:
    timer = threading.Timer(_RETRY_S, _thread.interrupt_main, [signal.SIGTERM])
    timer.daemon = True
    timer.start()


def _exit_if_stalled_after_signal() -> None:
    """Python's handlers wait for compiled code to return, but its wake-up socket is written at once."""
    import socket

    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while receiver.recv(1)[0] not in _SIGNALS:
            pass
        while True:
            before = time.process_time()
            time.sleep(_STALL_S)
            if time.process_time() - before < _STALL_CPU_S:
                _exit_at_once()

    threading.Thread(target=watch, daemon=True).start()


def cancel_when_stdin_closes() -> None:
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
