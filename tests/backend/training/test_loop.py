import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from backend.errors import RSDetectorError
from backend.inference.engines.pytorch import TorchEngine
from backend.networks.architecture import Architecture
from backend.networks.devices import choose_device
from backend.networks.network import Network
from backend.training import loop as loop_module
from backend.training.checkpoint import Checkpoint
from backend.training.data.batch import Batch
from backend.training.loop import Length, Loop
from backend.training.optim.gradients import Backpropagation
from backend.training.optim.optimiser import Optimiser
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import FINE_TUNE, RECIPES, Emphasis
from tests.backend.training.scenes import Recorder

CPU = ProcessGroup(torch.device("cpu"))
D1, D2 = RECIPES["sasam-paper"], RECIPES["ma-yolov5-paper"]
SHARED = "attention.c2psa_sasam.sasam"


def tiny():
    torch.manual_seed(0)
    return Network(Architecture("sasam-tiny", 1))


def batch(number=0, size=2):
    images = torch.randint(
        255, (size, 3, 64, 64), dtype=torch.uint8, generator=torch.Generator().manual_seed(number)
    )
    return Batch.of(
        images, [torch.tensor([[30.0, 30, 20, 24, 0, 0]])] * size, torch.ones(size, 16, 16, dtype=torch.bool)
    )


def batches(first):
    return map(batch, itertools.count(first))


def unscored(network, step):
    return 0.0


def rates(recipe, progress, trained=False):
    optimiser = Optimiser(tiny(), recipe, trained)
    optimiser.set_rates(progress)
    return {(group["kind"], group["factor"]): group for group in optimiser.groups}


def test_the_sasam_recipe_warms_up_for_two_epochs_and_falls_in_a_line():
    start, warm, end = (rates(D1, epoch / 120) for epoch in (0, 2, 120))
    assert (start["matrix", 1]["lr"], start["bias", 1]["lr"], start["bias", 1]["momentum"]) == (0, 0.1, 0.8)
    assert warm["matrix", 1]["lr"] == pytest.approx(0.01 - 0.0099 * 2 / 120) == warm["bias", 1]["lr"]
    assert (end["matrix", 1]["lr"], end["matrix", 1]["momentum"]) == pytest.approx((0.0001, 0.937))
    assert {kind for (kind, _), group in end.items() if group["weight_decay"]} == {"matrix"}
    assert D1.for_epochs(300).warmup_share * 300 == pytest.approx(2)
    assert (1 - D1.for_epochs(300).ema_until) * 300 == pytest.approx(10)


def test_the_ma_yolov5_recipe_drops_tenfold_after_epochs_8_and_10():
    found = [rates(D2, epoch / 12)["matrix", 1]["lr"] for epoch in (1, 7.9, 8.1, 9.9, 10.1)]
    assert found == pytest.approx([0.005, 0.005, 0.0005, 0.0005, 0.00005])


def test_late_level_biases_wait_three_epochs_and_then_learn_slowly():
    before, after = (rates(RECIPES["sasam-paper-late-biases"], epoch / 120) for epoch in (2.9, 3.1))
    assert before["level bias", 1]["lr"] == 0
    assert after["level bias", 1]["lr"] == pytest.approx(0.1 * after["matrix", 1]["lr"])


def test_only_the_shared_mlp_has_its_gradient_halved_and_its_ratio_is_watched():
    network = tiny()
    before = {name: parameter.clone() for name, parameter in network.named_parameters()}
    optimiser = Optimiser(network, replace(D1, weight_decay=0, rate=10), False)
    for parameter in network.parameters():
        parameter.grad = torch.full_like(parameter, 1e-3)
    optimiser.update(0.5)
    moves = {name: (before[name] - p).mean().item() for name, p in network.named_parameters()}
    usual = moves[f"{SHARED}.level_bias"]
    for name, move in moves.items():
        assert move == pytest.approx(usual / 2 if ".mlps." in name else usual, rel=1e-2), name
    sizes = [p.numel() for p in network.backbone.parameters() if p.ndim == 4]
    assert optimiser.gradient_ratio == pytest.approx(
        0.5 * (16 * 4 / torch.tensor(sizes).median().item()) ** 0.5
    )


def test_an_unhealthy_gradient_ratio_is_logged_once_and_kept_from_the_user(caplog):
    network, recorder = tiny(), Recorder()
    network.get_parameter(f"{SHARED}.mlps.0.expand.weight").register_hook(lambda gradient: gradient * 1e7)
    Loop(network, FINE_TUNE, CPU, reporter=recorder).run(batches, Length(3), unscored)
    (message,) = caplog.messages
    assert "shared MLP" in message
    assert not recorder.warnings


@pytest.mark.parametrize("bands", [("red", "green", "blue"), ("red", "green", "blue", "nir")])
@pytest.mark.parametrize("trained", [False, True])
def test_the_costly_part_of_a_trained_backbone_is_frozen_but_new_bands_still_learn(bands, trained):
    network = Network(Architecture("sasam-quick", 1, bands, backbone="convnext_atto"))
    Optimiser(network, FINE_TUNE, trained)
    learns = {name: p.requires_grad for name, p in network.backbone.features.named_parameters()}
    assert learns["stem_0.weight"] == (not trained or "nir" in bands)
    assert learns["stages_0.blocks.0.mlp.fc2.weight"] == learns["stages_2.blocks.0.conv_dw.weight"] != trained
    assert learns["stages_1.downsample.1.weight"]
    assert learns["stages_2.blocks.3.mlp.fc1.weight"]


def test_the_average_is_used_until_ten_epochs_remain():
    network = tiny()
    optimiser = Optimiser(network, D1, False)
    assert optimiser.current(109 / 120) is optimiser.average
    assert optimiser.current(111 / 120) is network


@pytest.mark.parametrize(("margin", "kept"), [(0, 6), (2.5, 8)])
def test_the_last_weights_within_the_margin_of_the_best_are_kept(monkeypatch, margin, kept):
    monkeypatch.setattr(loop_module, "_MIN_STEPS_BETWEEN_VALIDATIONS", 1)
    seen, loop = {}, Loop(tiny(), FINE_TUNE, CPU)

    def peak_at_step_6(network, step):
        seen[step] = {name: tensor.clone() for name, tensor in network.weights().items()}
        return -abs(step - 6)

    loop.fitness_margin = margin
    loop.run(batches, Length(10), peak_at_step_6)
    assert loop.history.best_step == kept
    torch.testing.assert_close(loop.best_weights(), seen[kept], atol=0, rtol=0)
    assert max(seen) == 10


@pytest.mark.parametrize("recipe", [FINE_TUNE, replace(D1, nominal_batch=32)], ids=["muon", "sgd"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(loop_module, "_CHECKPOINT_INTERVAL_S", 0)
    checkpoint = Checkpoint(tmp_path / "state", {"seed": 0})

    def breaking(first):
        yield from map(batch, range(5))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Loop(tiny(), recipe, CPU, checkpoint=checkpoint).run(breaking, Length(8), unscored)
    resumed, unbroken = Loop(tiny(), recipe, CPU, checkpoint=checkpoint), Loop(tiny(), recipe, CPU)
    resumed.resume(checkpoint)
    assert resumed.history.step >= 4
    for loop in (resumed, unbroken):
        loop.run(batches, Length(8), unscored)
    torch.testing.assert_close(resumed.best_weights(), unbroken.best_weights(), atol=0, rtol=0)
    assert resumed.history.losses == unbroken.history.losses


def test_the_state_of_another_run_or_a_damaged_one_is_refused(tmp_path):
    Checkpoint(tmp_path / "state", {"seed": 0, "recipe": "a"}).save({"x": torch.ones(2)}, {})
    with pytest.raises(RSDetectorError, match="differs in: seed"):
        Checkpoint(tmp_path / "state", {"seed": 1, "recipe": "a"}).load()
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:100])
    with pytest.raises(RSDetectorError, match="damaged"):
        Checkpoint(tmp_path / "state", {}).load()
    np.savez(tmp_path / "earlier.npz", x=np.ones(2))
    with pytest.raises(RSDetectorError, match=r"earlier version.*--overwrite"):
        Checkpoint(tmp_path / "earlier.npz", {}).load()


@pytest.mark.slow
def test_the_schedule_is_fitted_to_the_time_and_validation_takes_a_small_share(monkeypatch):
    """On a clock that only steps (1 s) and validations (2.5 s) move."""
    now = [0.0]
    monkeypatch.setattr(loop_module, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def ticking(first):
        for each in batches(first):
            now[0] += 1
            yield each

    def validate(network, step):
        now[0] += 2.5
        return 0.0

    loop = Loop(tiny(), FINE_TUNE, CPU)
    loop.run(ticking, Length(seconds=70, validation_seconds=1), validate)
    assert loop.history.progress == 1
    assert 66 <= now[0] <= 70
    assert 2 <= len(loop.history.fitness) <= 3


def test_a_run_of_fixed_steps_leaves_out_validations_that_cost_too_much(monkeypatch):
    monkeypatch.setattr(loop_module, "_MIN_STEPS_BETWEEN_VALIDATIONS", 1)
    loop = Loop(tiny(), FINE_TUNE, CPU)
    loop.run(batches, Length(10, validation_steps=0.22), unscored)
    assert [step for step, _ in loop.history.fitness] == [7, 10]


def test_a_loss_that_is_not_finite_stops_with_a_message():
    network = tiny()
    network.get_parameter("head.classes.0.4.bias").data.fill_(torch.nan)
    with pytest.raises(RSDetectorError, match="stopped being finite at step 1"):
        Loop(network, FINE_TUNE, CPU).run(batches, Length(3), unscored)


def with_memory_for(crops):
    def check(module, inputs):
        if len(inputs[0]) > crops:
            raise torch.OutOfMemoryError("CUDA out of memory")

    network = tiny()
    network.register_forward_pre_hook(check)
    return network


def test_running_out_of_memory_lowers_the_batch_and_still_uses_every_crop():
    recorder, scaler = Recorder(), torch.amp.GradScaler(enabled=False)
    short, roomy = with_memory_for(3), tiny()
    Backpropagation(short, CPU, None, scaler, Emphasis(), recorder)(batch(size=8))
    for start in range(0, 8, 2):
        Backpropagation(roomy, CPU, None, scaler, Emphasis(), recorder)(batch(size=8)[start : start + 2])
    assert len(recorder.warnings) == 2
    assert "batch to 2" in recorder.warnings[-1]
    torch.testing.assert_close([p.grad for p in short.parameters()], [p.grad for p in roomy.parameters()])
    with pytest.raises(RSDetectorError, match="ran out of memory with 1"):
        Backpropagation(with_memory_for(0), CPU, None, scaler, Emphasis(), recorder)(batch())


def test_the_engine_lowers_its_batch_too():
    tiles = batch(size=5).images.permute(0, 2, 3, 1).numpy()
    torch.testing.assert_close(
        TorchEngine(with_memory_for(2), "cpu")(tiles), TorchEngine(tiny(), "cpu")(tiles)
    )


@pytest.mark.parametrize("name", ["sasam-tiny", "ma-yolov5-n"])
def test_mixed_precision_gives_nearly_the_same_loss(name):
    torch.manual_seed(0)
    network, scaler = Network(Architecture(name, 1)), torch.amp.GradScaler(enabled=False)
    full, mixed = (
        Backpropagation(network, CPU, dtype, scaler, Emphasis(), Recorder())(batch())
        for dtype in (None, torch.bfloat16)
    )
    assert sum(mixed.values()) == pytest.approx(sum(full.values()), rel=0.15)
    assert mixed != full


def test_a_gpu_that_claims_to_work_is_judged_by_a_real_operation(monkeypatch):
    real = torch.nn.functional.conv2d

    def only_on_the_cpu(x, weight):
        if x.device.type != "cpu":
            raise RuntimeError("no kernel image is available")
        return real(x, weight)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.nn.functional, "conv2d", only_on_the_cpu)
    assert choose_device("auto").type == "cpu"
    for name in ("cuda", "mps"):
        with pytest.raises(RSDetectorError, match=f"device {name} does not work here"):
            choose_device(name)


def test_the_loop_and_the_engine_import_without_the_geographic_stack():
    blocked = "import sys; sys.modules.update(dict.fromkeys(['rasterio', 'shapely', 'pydantic', 'rich']))"
    modules = "backend.training.loop, backend.training.transfer, backend.inference.engines.pytorch"
    code = f"{blocked}; import {modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("steps", "remedy"), [(0, "No state had been saved"), (2, "with --resume")])
def test_a_failure_under_torchrun_keeps_the_state_and_says_how_to_go_on(tmp_path, steps, remedy):
    def failing(first):
        yield from map(batch, range(steps))
        loop._group = replace(CPU, size=2)
        raise RuntimeError("CUDA error: unspecified launch failure")

    checkpoint = Checkpoint(tmp_path / "state", {})
    loop = Loop(tiny(), FINE_TUNE, CPU, checkpoint=checkpoint)
    with pytest.raises(RSDetectorError, match=f"unspecified launch failure.*{remedy}.*without torchrun"):
        loop.run(failing, Length(3), unscored)
    assert checkpoint.path.exists() == bool(steps)
