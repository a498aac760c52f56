"""Running the backend's commands as users do."""

import json
import subprocess
import sys


def command_line(name, *args):
    return [sys.executable, "-m", f"backend.{name}", *map(str, args)]


def run_command(name, *args, **options):
    return subprocess.run(
        command_line(name, *args),
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        check=False,
        **options,
    )


def events_of(process, kind):
    """The events of one kind that a command printed under --events."""
    return [event for event in map(json.loads, process.stdout.splitlines()) if event["event"] == kind]
