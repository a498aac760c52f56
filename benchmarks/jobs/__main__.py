"""Time every job through every interface, and print a Markdown table of seconds.

Run: python -m benchmarks.jobs [JOB or JOB/INPUT ...] [--interfaces NAME ...] [--cpu]
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from backend.outlining import weights
from benchmarks.harness import WORK, describe_machine
from benchmarks.jobs.cases import INTERFACES, Case, cases
from benchmarks.jobs.inputs import TOWN, build_inputs
from benchmarks.jobs.python import run_in_python
from benchmarks.jobs.server import serving_apart
from benchmarks.jobs.terminal import run_in_terminal

_MEMORY = "Peak memory in the terminal, MB"


def _cpu_seconds() -> float:
    """Of this process and of its children that have ended."""
    return sum(os.times()[:4])


def _time_interface(
    interface: str, chosen: Sequence[Case], scratch: Path, clock: Callable[[], float]
) -> dict[str, dict[str, float]]:
    """Columns by their titles, each with its figures by the case's name."""
    if interface not in ("terminal", "python"):
        return {
            interface.title(): import_module("benchmarks.plugin_jobs").time_cases(chosen, interface, scratch)
        }
    seconds, peaks = {}, {}
    for case in chosen:
        folder, began = Path(tempfile.mkdtemp(dir=scratch)), clock()
        if interface == "terminal":
            peaks[case.name] = run_in_terminal(case, folder).peak_mb
        else:
            run_in_python(case, folder)
        seconds[case.name] = clock() - began
        print(f"{interface} {case.name}: {seconds[case.name]:.1f} s", file=sys.stderr, flush=True)
    return {interface.title(): seconds} | ({_MEMORY: peaks} if peaks else {})


def _print_table(chosen: Sequence[Case], columns: dict[str, dict[str, float]]) -> None:
    titles = sorted(columns, key=lambda title: title == _MEMORY)
    print(f"| Job | Input | {' | '.join(titles)} |\n{'|---' * (len(titles) + 2)}|")
    for case in chosen:
        cells = (
            f"{columns[title][case.name]:.{int(title != _MEMORY)}f}" if case.name in columns[title] else ""
            for title in titles
        )
        job = "Find by example" if case.job == "find" else case.job.title()
        print(f"| {job} | {case.title} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="Such as count or detect/photos. Default: all.")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--cpu", action="store_true", help="Processor time, for the terminal and Python.")
    given = parser.parse_args()
    build_inputs()
    sam_folder = (weights.find() or weights.download()).parent
    columns: dict[str, dict[str, float]] = {}
    with serving_apart({"/town.tif": TOWN.raster.read_bytes()}.get) as url:
        every = cases(f"{url}/town.tif", sam_folder)
        if unknown := set(given.names) - {name for case in every for name in (case.job, case.name)}:
            parser.error(f"There is no {min(unknown)}. Choose from {', '.join(c.name for c in every)}.")
        chosen = [case for case in every if not given.names or {case.job, case.name} & set(given.names)]
        for interface in given.interfaces:
            with tempfile.TemporaryDirectory(dir=WORK) as scratch:
                offered = [case for case in chosen if interface in case.interfaces]
                clock = _cpu_seconds if given.cpu else time.perf_counter
                columns |= _time_interface(interface, offered, Path(scratch), clock)
    print(f"{describe_machine()}\n")
    _print_table(chosen, columns)


if __name__ == "__main__":
    main()
