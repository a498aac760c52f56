import itertools
import os
from types import SimpleNamespace

import pytest
import torch

from backend.training import busy_cores
from backend.training.process_settings import shorten_spin_waits


def threads_of_each_step(monkeypatch, free_cores):
    """On a simulated machine of 8 cores, where a thread too many makes a step five times as long."""
    now = SimpleNamespace(wall=0.0, running=0.0, threads=8)
    clock = SimpleNamespace(monotonic=lambda: now.wall, thread_time=lambda: now.running)
    monkeypatch.setattr(busy_cores, "time", clock)
    monkeypatch.setattr(torch, "get_num_threads", lambda: now.threads)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: setattr(now, "threads", count))
    used = []
    with busy_cores.restoring_threads():
        batches = busy_cores.with_fitted_threads(number for number in itertools.count())
        for step, free in enumerate(free_cores):
            assert next(batches) == step
            used.append(now.threads)
            now.running += 0.8 / now.threads
            now.wall += 0.8 / now.threads if now.threads <= free else 0.8 / free * (4 + now.threads / free)
    assert now.threads == 8
    return used


def test_a_quiet_machine_keeps_all_its_threads(monkeypatch):
    assert set(threads_of_each_step(monkeypatch, [8] * 200)) == {8}


@pytest.mark.parametrize(("free", "fitting"), [(7, 4), (2, 2), (1, 1)])
def test_threads_give_way_to_other_programs_and_come_back(monkeypatch, free, fitting):
    used = threads_of_each_step(monkeypatch, [8] * 50 + [free] * 1000 + [8] * 400)
    assert used[50:1050].count(fitting) > 900
    assert set(used[-20:]) == {8}


@pytest.mark.parametrize("chosen", [{}, {"GOMP_SPINCOUNT": "5"}, {"OMP_WAIT_POLICY": "active"}])
def test_spin_waits_are_shortened_unless_the_user_has_chosen(monkeypatch, chosen):
    monkeypatch.setattr(os, "environ", dict(chosen))
    monkeypatch.setattr("sys.platform", "linux")
    shorten_spin_waits()
    assert os.environ.get("GOMP_SPINCOUNT") == (chosen.get("GOMP_SPINCOUNT") if chosen else "10000")
