"""Training, validation and detection on simulated CUDA and MPS devices, and what happens when one fails."""

import itertools
import re
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files

import psutil
import pytest
import torch

from backend.errors import RSDetectorError
from backend.geometry.kinds import GEOMETRIES
from backend.inference.detector import open_detector
from backend.inference.engines.pytorch import TorchEngine
from backend.inference.job import DetectOptions, detect
from backend.modelfile.load import load_model
from backend.networks.architecture import Architecture
from backend.networks.devices import reduced_precision
from backend.networks.network import Network
from backend.training import loop as loop_module
from backend.training.data.batch import Batch
from backend.training.device_fit import count_workers, fit_recipe
from backend.training.job import train
from backend.training.loop import Length, Loop
from backend.training.optim import optimiser
from backend.training.optim.casting import CastFilters
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import FINE_TUNE, RECIPES
from tests.backend.fake_gpu import aten, fake_gpu
from tests.backend.training.data.test_workers import workers_of
from tests.backend.training.scenes import STORED_MODEL, Recorder, scatter, write_scene
from tests.backend.training.test_loop import CPU, batch, batches, unscored

pytestmark = pytest.mark.usefixtures("cpu_in_float32")


@pytest.fixture
def cpu_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", bool, raising=False)


def quick(**options):
    torch.manual_seed(0)
    return Network(Architecture("sasam-quick", 1, backbone="convnext_atto", **options))


def test_the_simulation_refuses_what_a_gpu_refuses():
    with fake_gpu("mps") as gpu:
        there = torch.ones(3, device="mps") * 2
        assert there.device.type == "mps"
        for mistake in (lambda: there + torch.ones(3), there.double, lambda: there.sum(dtype=torch.float64)):
            with pytest.raises(AssertionError):
                mistake()
        with pytest.raises(TypeError):
            there.numpy()
        weight = torch.nn.Parameter(there)
        weight.sum().backward()
        with pytest.raises(RuntimeError, match="foreach"):
            torch.nn.utils.clip_grad_norm_([weight], 1, foreach=True)
        gpu.reset_counts()
        there.sum().item(), there[there > 0], there.cpu(), there.tolist(), there.new_tensor([1])
        assert gpu.waits.total() == 5


@pytest.mark.parametrize(("kind", "dtype"), [("cuda", torch.bfloat16), ("mps", None)])
@pytest.mark.parametrize(
    "geometry", [pytest.param(name, marks=[pytest.mark.slow] * (name != "oriented")) for name in GEOMETRIES]
)
def test_a_step_of_the_default_network_has_few_operations_and_two_waits(kind, dtype, geometry):
    counts = []

    def counting(first):
        for number in itertools.count(first):
            counts.append((gpu.operations.copy(), gpu.waits.copy()))
            gpu.reset_counts()
            masks = torch.ones(1 + number, 16, 9) * (torch.arange(9) != 2) if geometry == "outline" else None
            yield replace(batch(number, size=1 + number), class_weights=torch.ones(1), outline_samples=masks)

    network = quick(geometry=geometry)
    with fake_gpu(kind) as gpu:
        loop = Loop(network, RECIPES["robust"], ProcessGroup(gpu.device), trained_backbone=True)
        loop.run(counting, Length(4, validates_early=False), unscored)
    assert (loop.dtype, loop.failures) == (dtype, [])
    assert ("mask" in loop.history.losses) == (geometry == "outline")
    # The first step makes the optimiser's state. The next two differ in their number of crops.
    (operations, waits), later = counts[2:]
    assert later == (operations, waits)
    assert 500 < operations.total() < 1000
    assert waits.total() <= 2


@cache
def kernels_by_operation():
    """The backends for which torch declares a kernel, from the table that it is built from."""
    text = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    entries = dict(re.findall(r"^- func: ([\w.]+)\((.*?)(?=^- func:|\Z)", text, re.M | re.S))
    kernels = {}
    for name, entry in entries.items():
        if delegate := re.search(r"^  structured_delegate: (\S+)", entry, re.M):
            entry += entries[delegate[1]]
        kernels[name] = " ".join(re.findall(r"^    ([\w, ]+):", entry, re.M)) or "Composite"
    return kernels


def without_kernel(gpu):
    """The simulation takes torch's CPU kernel for attention, where a GPU takes one of its own."""
    names = {str(op).removeprefix("aten.").removesuffix(".default") for op in gpu.operations}
    wanted, kernels = rf"\b({gpu.device.type.upper()}\b|Composite|Generic)", kernels_by_operation()
    return {name for name in names if "_for_cpu" not in name and not re.search(wanted, kernels[name])}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize(
    ("arch", "geometry"),
    [(None, name) for name in GEOMETRIES] + [("ma-yolov5-n", "box")],
)
def test_training_validation_and_detection_stay_on_the_gpu(tmp_path, monkeypatch, kind, arch, geometry):
    scene = write_scene(tmp_path, 192, objects=scatter(192, turned=geometry == "oriented"))
    options = scene.options(start=None, arch=arch, geometry=geometry, steps=1, device=kind)
    recorder = Recorder()
    monkeypatch.setattr("backend.training.run.write_report", lambda *_, **__: None)
    monkeypatch.setitem(RECIPES, "robust", replace(RECIPES["robust"], batch=2))
    if arch:  # The simulation would meet the fault of oneDNN that `Arfca` avoids on a real CPU.
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    with fake_gpu(kind) as gpu:
        result = train(options, recorder)
        assert aten.convolution_backward.default in gpu.operations
        assert not without_kernel(gpu)
        gpu.reset_counts()
        detect(DetectOptions([scene.image], result.model, tmp_path / "found.gpkg", device=kind), recorder)
        assert aten.convolution.default in gpu.operations
        assert not without_kernel(gpu)
    assert len(recorder.of("validation")) == 1
    assert not [text for text in recorder.warnings if "GPU" in text]


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [FINE_TUNE, replace(RECIPES["sasam-paper"], nominal_batch=16), RECIPES["steady"]],
    ids=["muon", "sgd", "steady"],
)
def test_the_gpu_paths_learn_what_the_cpu_learns(recipe):
    expected = Loop(quick(), recipe, CPU)
    expected.run(batches, Length(2), unscored)
    with fake_gpu("mps") as gpu:
        loop = Loop(quick(), recipe, ProcessGroup(gpu.device))
        loop.run(batches, Length(2), unscored)
        assert not without_kernel(gpu)
    torch.testing.assert_close(loop.history.losses, expected.history.losses, rtol=0.01, atol=0)
    torch.testing.assert_close(loop.best_weights(), expected.best_weights(), rtol=0.01, atol=0.01)


def test_casting_the_filters_together_gives_the_gradients_of_plain_autocast():
    def gradients(runner):
        network.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            sum(level.float().square().mean() for level in runner(batch().images / 255)).backward()
        return [parameter.grad for parameter in network.parameters()]

    network = quick()
    network.get_parameter("backbone.features.stem_0.weight").requires_grad_(False)
    torch.testing.assert_close(gradients(CastFilters(network, torch.bfloat16)), gradients(network))


def nan_in_half(gpu, operation, result):
    if operation is aten.convolution and result.dtype == torch.float16:
        result.fill_(torch.nan)


def nan_always(gpu, operation, result):
    if operation is aten.convolution:
        result.fill_(torch.nan)


def no_memory(gpu, operation, result):
    if operation is aten.convolution:
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20 MiB.")


def crash(gpu, operation, result):
    gpu.is_dead = True


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (nan_in_half, ["stopped being finite.* step 2 on Fake GPU, float32"]),
        (nan_always, ["step 2 on Fake GPU, float32", "step 2 on CPU"]),
        (no_memory, ["out of memory.* step 2 on CPU"]),
        (crash, ["illegal memory access was encountered\\), .* step 2 on CPU"]),
    ],
)
def test_training_goes_on_from_its_last_good_state(monkeypatch, fault, said):
    monkeypatch.setattr(loop_module, "_CHECKPOINT_INTERVAL_S", 0)
    recorder, seen = Recorder(), []

    def failing(first):
        for number in itertools.count(first):
            if number == 2:
                weights = loop.network.weights()
                seen.append({name: tensor.to("cpu", copy=True) for name, tensor in weights.items()})
                gpu.fault = partial(fault, gpu)
            yield batch(number)

    with fake_gpu("cuda", capability=(7, 5)) as gpu:
        loop = Loop(quick(), FINE_TUNE, ProcessGroup(gpu.device), reporter=recorder)
        assert loop.dtype == torch.float16
        loop.run(failing, Length(3), unscored)
    assert len(loop.failures) == len(said) == len(seen) - 1
    assert all(map(re.search, said, loop.failures))
    assert loop.failures == recorder.warnings[-len(said) :]
    torch.testing.assert_close(seen[-1], seen[0], atol=0, rtol=0)
    assert len(loop.history.losses["box"]) == loop.history.best_step == 3
    assert all(tensor.isfinite().all() for tensor in loop.best_weights().values())


@pytest.mark.slow
def test_gradients_that_overflow_at_every_scale_end_half_precision(monkeypatch):
    def nan_gradients(operation, result):
        if operation is aten.silu_backward and result.dtype == torch.float16:
            result.fill_(torch.nan)

    monkeypatch.setattr(optimiser, "_MAX_OVERFLOWS", 2)
    with fake_gpu("cuda", capability=(7, 5)) as gpu:
        loop = Loop(quick(), FINE_TUNE, ProcessGroup(gpu.device))
        gpu.fault = nan_gradients
        loop.run(batches, Length(2), unscored)
    assert (loop.device.type, loop.dtype, len(loop.failures)) == ("cuda", None, 1)


def test_a_card_that_gives_nan_in_half_precision_is_never_given_it():
    with fake_gpu("cuda", capability=(7, 5)) as gpu:
        assert TorchEngine(quick(), gpu.device).label.endswith("float16")
        gpu.fault = partial(nan_in_half, gpu)
        assert reduced_precision(gpu.device) is None
        assert TorchEngine(quick(), gpu.device).label.endswith("float32")


def test_a_loss_that_is_not_finite_on_the_cpu_either_stops_the_run():
    network = quick()
    network.get_parameter("head.outputs.classes.bias").data.fill_(torch.nan)
    with fake_gpu("mps") as gpu, pytest.raises(RSDetectorError, match="stopped being finite at step 1"):
        Loop(network, FINE_TUNE, ProcessGroup(gpu.device)).run(batches, Length(3), unscored)


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "step"), [("_report", 0), ("validate", 2)])
def test_a_job_whose_gpu_dies_still_writes_its_model_and_says_so(tmp_path, monkeypatch, moment, step):
    def then_die(*args):
        original(*args)
        gpu.is_dead = True

    original, recorder = getattr(Loop, moment), Recorder()
    monkeypatch.setattr(Loop, moment, then_die)
    with fake_gpu("cuda") as gpu:
        result = train(write_scene(tmp_path, 192).options(device="auto", areas=()), recorder)
    assert result.steps == 2
    assert result.new.f1 > 0.5
    assert len(recorder.of("validation")) == 1
    (warning,) = (text for text in recorder.warnings if "GPU failed" in text)
    assert f"from step {step} on CPU" in warning
    assert warning in result.report.read_text("utf-8")
    assert "Check for false positives" in result.report.read_text("utf-8")


@pytest.mark.parametrize("fault", [nan_always, no_memory, crash])
def test_detection_goes_on_with_the_cpu_and_loses_nothing(tmp_path, fault):
    class Saboteur(Recorder):
        def data(self, event, **fields):
            gpu.fault = partial(fault, gpu)

    image, recorder = write_scene(tmp_path).image, Saboteur()
    expected = detect(DetectOptions([image], STORED_MODEL, tmp_path / "cpu.gpkg", device="cpu"))
    with fake_gpu("cuda") as gpu:
        found = detect(DetectOptions([image], STORED_MODEL, tmp_path / "gpu.gpkg", device="cuda"), recorder)
    assert found.counts == expected.counts != {}
    (warning,) = recorder.warnings
    assert "goes on with the CPU" in warning


def test_a_model_that_does_not_fit_on_the_gpu_is_refused_by_name_and_left_to_the_cpu_by_auto(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB.")

    monkeypatch.setattr(TorchEngine, "__init__", full)
    monkeypatch.setattr("shutil.which", lambda name: name)
    with fake_gpu("cuda"):
        assert open_detector(load_model(STORED_MODEL), "auto", 1000).engine.label.startswith("CPU")
        with pytest.raises(RSDetectorError, match=r"\(CUDA out of memory\).*--device cpu"):
            open_detector(load_model(STORED_MODEL), "cuda")


def test_batches_come_in_few_shapes():
    shapes = set()
    for count in range(1, 200, 3):
        rows = torch.rand(count, 6, generator=torch.Generator().manual_seed(count))
        rows = rows * torch.tensor([192, 192, 20, 20, 0, 0]) + torch.tensor([0, 0, 8, 8, 0, 0])
        made = Batch.of(torch.zeros(1, 3, 192, 192), [rows], torch.ones(1, 48, 48, dtype=torch.bool))
        shapes.add(tuple(tensor.shape for tensor in (made.objects, *made.candidates)))
    assert len(shapes) < 20


@pytest.mark.slow
def test_a_timed_run_is_fitted_to_the_gpu_and_cancelling_it_ends_its_workers(tmp_path, monkeypatch):
    class Canceller(Recorder):
        def progress(self, stage, done, total):
            workers.extend(workers_of(psutil.Process()))
            if workers:
                raise KeyboardInterrupt

    monkeypatch.setattr("backend.training.run.write_report", lambda *_, **__: None)
    monkeypatch.setattr(ProcessGroup, "share_of_cores", lambda self: 2)
    monkeypatch.setitem(RECIPES, "robust", replace(RECIPES["robust"], batch=1))
    options, workers = write_scene(tmp_path, 192).options(steps=None, minutes=30, device="mps"), []
    with fake_gpu("mps", memory_gib=3), pytest.raises(KeyboardInterrupt):
        train(options, Canceller())
    assert not psutil.wait_procs(workers, timeout=60)[1]
    assert load_model(options.model_path).card.training["batch"] == 4


@pytest.mark.parametrize(
    ("crop_px", "memory", "seconds", "fitted"),
    [
        (192, 4, 300, (8, None)),
        (192, 8, 300, (16, None)),
        (192, 24, 300, (64, None)),
        (192, 80, 300, (64, 256)),
        (512, 80, 300, (32, None)),
        (192, 80, 60, (8, None)),
        (192, 80, None, (8, None)),
    ],
)
def test_the_batch_and_the_crop_grow_with_the_gpu_and_the_time(crop_px, memory, seconds, fitted):
    recipe = fit_recipe(FINE_TUNE, crop_px, 640, memory, seconds)
    assert (recipe.batch, recipe.crop_px) == fitted
    assert (recipe.matrix_rate > FINE_TUNE.matrix_rate) == (recipe.batch > FINE_TUNE.batch)
    assert fit_recipe(RECIPES["sasam-paper"], 640, 640, memory, seconds) == RECIPES["sasam-paper"]


def test_workers_suit_the_batch_and_leave_a_core_free():
    assert [count_workers(size, 192, 16) for size in (8, 64)] == [2, 9]
    assert [count_workers(64, 192, cores) for cores in (1, 4)] == [0, 3]
