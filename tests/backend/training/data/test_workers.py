import itertools
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest
import torch

from backend.training.data.stream import stream_batches
from tests.backend.training.data.test_samples import sampler_of, source_of
from tests.backend.training.scenes import Recorder, write_scene

pytestmark = pytest.mark.slow

SCRIPT = """
import time
from backend.training.data.stream import stream_batches
print("started", flush=True)
for number in stream_batches(abs, 0, workers=1):
    if number == 1:
        print("the worker exists", flush=True)
    time.sleep(0.1)
"""


class Marked:
    """A sampler that says whether a batch was made in another process."""

    def __init__(self, sampler):
        self.sampler, self.is_copy = sampler, False

    def __getstate__(self):
        return vars(self) | {"is_copy": True}

    def __call__(self, number):
        if not self.is_copy:
            time.sleep(0.1)  # Leaves the cores to a worker that is starting.
        return self.is_copy, number, self.sampler.batch(number)


def is_worker(process):
    # Windows cannot give the command line of a process that is still being created.
    with suppress(psutil.Error, OSError):
        return "serve()" in " ".join(process.cmdline())


def workers_of(process):
    return list(filter(is_worker, process.children(recursive=True)))


def test_workers_make_the_same_batches_and_training_outlasts_them(tmp_path):
    sampler, recorder = sampler_of(source_of(write_scene(tmp_path)), mosaic=0.5), Recorder()
    with closing(stream_batches(Marked(sampler), 5, workers=1, reporter=recorder)) as stream:
        _, number, batch = next(item for item in itertools.islice(stream, 2000) if item[0])
        expected = sampler.batch(number)
        torch.testing.assert_close(vars(batch), vars(expected), atol=0, rtol=0)
        assert not recorder.warnings
        for worker in workers_of(psutil.Process()):
            worker.kill()
        later = list(itertools.islice(stream, 6))
    assert [item[1] for item in later] == list(range(number + 1, number + 7))
    assert not later[-1][0]
    assert len(recorder.warnings) == 1


def test_closing_the_stream_ends_the_workers():
    with closing(stream_batches(abs, 0, workers=2)) as stream:
        assert list(itertools.islice(stream, 3)) == [0, 1, 2]
        workers = workers_of(psutil.Process())
        assert len(workers) >= 2
    assert not psutil.wait_procs(workers, timeout=60)[1]


def test_workers_end_when_the_trainer_is_killed_and_never_run_its_script(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as trainer:
        try:
            # On Windows, a process whose parent is killed while creating it never starts, and never ends.
            assert [trainer.stdout.readline() for _ in range(2)] == ["started\n", "the worker exists\n"]
            assert (workers := workers_of(psutil.Process(trainer.pid)))
        finally:
            trainer.kill()
        assert not psutil.wait_procs(workers, timeout=120)[1]
        assert not trainer.stdout.read()
