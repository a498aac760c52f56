"""What the benchmarks share: real imagery, and timing whole processes."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
WORK = ROOT / "out" / "benchmarks"


def data_folder() -> Path:
    folder = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        raise SystemExit(f"There is no imagery at {folder}. Set RS_DETECTOR_DATA.")
    return folder


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = [line.split(":")[1].strip() for line in info.splitlines() if line.startswith("model name")]
    bf16 = "native bf16" if "avx512_bf16" in info else "no native bf16"
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, {bf16}"


class Usage(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def measure(command: Sequence[object], **variables: str) -> Usage:
    """Run a process from start to exit, with extra environment `variables`."""
    # A child's peak memory starts at its parent's, so a small process stands in between.
    probe = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        status = subprocess.call(
            [sys.executable, "-S", "-c", probe, *map(str, command)],
            stdout=log,
            stderr=log,
            env=os.environ | variables,
        )
        seconds = time.perf_counter() - start
        log.seek(0)
        output, _, peak = log.read().rstrip().rpartition("\n")
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{output[-3000:]}")
    return Usage(seconds, int(peak) / (1e6 if sys.platform == "darwin" else 1e3), output)


def backend(name: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", f"backend.{name}", *arguments]


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the range."""
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"
