"""A case as commands, each in a process of its own."""

from pathlib import Path
from typing import Any

from benchmarks.harness import Usage, backend, measure
from benchmarks.jobs.cases import Case


def run_in_terminal(case: Case, folder: Path) -> Usage:
    usages = [measure(command_line(*step)) for step in case.steps(folder)]
    return Usage(sum(u.seconds for u in usages), max(u.peak_mb for u in usages), usages[-1].output)


def command_line(command: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> list[object]:
    return backend(command, *arguments, *(f"--{name.replace('_', '-')}={v}" for name, v in options.items()))
