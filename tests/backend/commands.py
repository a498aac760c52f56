"""Running the backend's commands as users do."""

import json
import signal
import subprocess
import sys

ON_WINDOWS = sys.platform == "win32"
KILLED = 1 if ON_WINDOWS else -9
"""The status of a process after `Popen.kill`."""
_PRESS_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def command_line(name, *args):
    return [sys.executable, "-m", f"backend.{name}", *map(str, args)]


def run_command(name, *args, **options):
    return subprocess.run(
        command_line(name, *args),
        capture_output=True,
        stdin=subprocess.DEVNULL,
        check=False,
        **{"encoding": "utf-8", **options},
    )


def start_command(name, *args):
    """With pipes, and open to `press_ctrl_c`: a shell has its background jobs ignore Ctrl-C."""
    options = (
        {"creationflags": subprocess.CREATE_NO_WINDOW}  # A console of its own.
        if ON_WINDOWS
        else {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    )
    return subprocess.Popen(
        command_line(name, *args), stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
    )


def press_ctrl_c(process):
    if ON_WINDOWS:
        subprocess.run([sys.executable, "-S", "-c", _PRESS_CTRL_C, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)


def events_of(process, kind):
    """The events of one kind that a command printed under --events."""
    return [event for event in map(json.loads, process.stdout.splitlines()) if event["event"] == kind]
