"""One update of the weights: rates by parameter, warm-up, SASAM's gradient measures, clipping and the EMA."""

import copy
import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from backend.networks.backbones import TimmBackbone
from backend.networks.network import Network
from backend.networks.sasam import Sasam
from backend.training.optim.muon import Muon
from backend.training.recipes import Recipe

_MOMENTUM = 0.937
_WARMUP_MOMENTUM = 0.8
_WARMUP_BIAS_RATE = 0.1
_MAX_GRADIENT_NORM = 10.0
_MIN_HIDDEN_WIDTH = 16
_MAX_OVERFLOWS = 24
"""The loss scaler halves its scale at each. After this many in a row, the scale is not the cause."""


def _kind(name: str, parameter: Tensor) -> str:
    if name.endswith("level_bias"):
        return "level bias"
    if name.endswith(".bias"):
        return "bias"
    return "matrix" if name.endswith(".weight") and parameter.ndim > 1 else "scale"


def _hidden_matrices(network: Network) -> set[Tensor]:
    """The weights that mix many channels into many. Those that read pixels or give outputs do not count."""
    outputs = {m for m in network.head.modules() if isinstance(m, nn.Conv2d) and m.bias is not None}
    if network.mask_head is not None:
        outputs.add(network.mask_head.output)
    return {
        module.weight
        for module in network.modules()
        if isinstance(module, nn.Conv2d | nn.Linear)
        and module not in outputs
        and min(module.weight.shape[:2]) >= _MIN_HIDDEN_WIDTH
    }


def _freeze(network: Network) -> None:
    """The first layer goes on learning if it reads other bands than it was made for."""
    if isinstance(network.backbone, TimmBackbone):
        for parameter in network.backbone.costly_parameters():
            parameter.requires_grad_(False)
        if network.architecture.bands != ("red", "green", "blue"):
            next(p for p in network.parameters() if p.ndim == 4).requires_grad_(True)


class Optimiser:
    """Updates `network` from its gradients, and keeps `average`, a copy with the EMA of its weights."""

    def __init__(
        self, network: Network, recipe: Recipe, trained_backbone: bool, dtype: torch.dtype | None = None
    ) -> None:
        self._network, self._recipe = network, recipe
        if trained_backbone and recipe.freezes:
            _freeze(network)
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.updates = self._overflows = 0
        self.gradient_ratio: float | None = None
        """The gradient norm of SASAM's output layer over the median backbone convolution's, smoothed."""
        self.scaler = torch.amp.GradScaler(enabled=dtype == torch.float16)
        self._live, self._averaged = list(network.weights().values()), list(self.average.weights().values())
        self._shared = next(
            (m.mlps[0] for m in network.modules() if isinstance(m, Sasam) and len(m.mlps) == 1), None
        )
        self._convolutions = [m.weight for m in network.backbone.modules() if isinstance(m, nn.Conv2d)]
        self._norms = [(m, m.momentum or 0.1) for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
        self._hasten_norms()
        for norm, _ in self._norms:
            norm.num_batches_tracked = None  # Nothing reads it, and counting costs a kernel for each.

        hidden = _hidden_matrices(network) if recipe.optimiser == "muon" else set()
        members = defaultdict(list)
        for name, parameter in network.named_parameters():
            is_slow = (
                trained_backbone and name.startswith("backbone.") and not name.startswith("backbone.project")
            )
            kind = "hidden" if parameter in hidden else _kind(name, parameter)
            if parameter.requires_grad:
                members[kind, recipe.backbone_rate if is_slow else 1.0].append(parameter)
        self.groups: list[dict[str, Any]] = [
            {
                "params": params,
                "kind": kind,
                "factor": factor,
                "weight_decay": recipe.weight_decay * (kind == "matrix"),
            }
            for (kind, factor), params in members.items()
        ]
        self._inner: list[torch.optim.Optimizer]
        if recipe.optimiser == "muon":
            rest = [group for group in self.groups if group["kind"] != "hidden"]
            self._inner = [
                torch.optim.AdamW(rest, recipe.rate, betas=(0.9, 0.99), fused=True),
                Muon([group for group in self.groups if group["kind"] == "hidden"], dtype == torch.bfloat16),
            ]
        else:
            self._inner = [torch.optim.SGD(self.groups, recipe.rate, momentum=_MOMENTUM, nesterov=True)]

    def set_rates(self, progress: float) -> None:
        """Set each group's learning rate and momentum for this share of the run, from 0 to 1."""
        recipe = self._recipe
        warmth = min(progress / recipe.warmup_share, 1.0)
        for group in self.groups:
            peak = recipe.matrix_rate if group["kind"] == "hidden" else recipe.rate
            rate = peak * recipe.rate_factor(progress) * group["factor"]
            cold = _WARMUP_BIAS_RATE if group["kind"] == "bias" and recipe.optimiser == "sgd" else 0.0
            group["lr"] = cold + (rate - cold) * warmth
            if group["kind"] == "level bias" and recipe.level_bias_from is not None:
                group["lr"] *= 0.1 if progress >= recipe.level_bias_from else 0.0
            if recipe.optimiser == "sgd":
                group["momentum"] = _WARMUP_MOMENTUM + (_MOMENTUM - _WARMUP_MOMENTUM) * warmth

    @torch.no_grad()
    def update(self, progress: float) -> bool:
        """Use and clear the gradients. False, with the weights untouched, if they are not finite."""
        self.set_rates(progress)
        for inner in self._inner:
            self.scaler.unscale_(inner)
        ratios = self._temper_shared_gradient()
        gradients = [p.grad for group in self.groups for p in group["params"] if p.grad is not None]
        # torch's own clipping makes two calls for each gradient on MPS.
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        # The host waits for the device here, once.
        size, *measured = torch.stack([norm, *ratios]).tolist()
        for ratio in filter(math.isfinite, measured):
            self.gradient_ratio = 0.8 * (self.gradient_ratio or ratio) + 0.2 * ratio
        self._overflows = 0 if math.isfinite(size) else self._overflows + 1
        if not self._overflows:
            if size > _MAX_GRADIENT_NORM:
                torch._foreach_mul_(gradients, _MAX_GRADIENT_NORM / size)
            for inner in self._inner:
                inner.step()
        # A loss scaler finds its scale by overflowing now and then.
        elif not self.scaler.is_enabled() or self._overflows >= _MAX_OVERFLOWS:
            return False
        self.scaler.update()
        self._network.zero_grad()
        self.updates += 1
        self._hasten_norms()
        torch._foreach_lerp_(self._averaged, self._live, 1 - self._ema_decay())
        return True

    def current(self, progress: float) -> Network:
        """The weights to validate and save at this point of the run."""
        return self.average if progress <= self._recipe.ema_until else self._network

    def _hasten_norms(self) -> None:
        """At their usual momentum, batch norm's statistics lag so far that a short run would find nothing."""
        for norm, usual in self._norms:
            norm.momentum = max(usual, 6 / (self.updates + 6))

    def _ema_decay(self) -> float:
        recipe = self._recipe
        if recipe.ema_ramp:
            return recipe.ema_decay * (1 - math.exp(-self.updates / recipe.ema_ramp))
        # With no fixed ramp the average spans the last twentieth of the run so far, however short that is.
        return min(recipe.ema_decay, self.updates / (self.updates + 20))

    def _temper_shared_gradient(self) -> list[Tensor]:
        """At every tenth update, the list holds a new measure for `gradient_ratio`."""
        if self._shared is None or (output := self._shared.get_parameter("expand.weight").grad) is None:
            return []
        shared = [p.grad for p in self._shared.parameters() if p.grad is not None]
        torch._foreach_mul_(shared, self._recipe.shared_gradient)
        if self.updates % 10:
            return []
        norms = torch._foreach_norm([w.grad for w in self._convolutions if w.grad is not None])
        return [output.norm() / torch.stack(norms).median()]

    def tensors(self) -> dict[str, Tensor]:
        """All that a resumed run needs of the weights, their average and the optimiser's moments."""
        saved = {f"live/{name}": tensor for name, tensor in self._network.weights().items()}
        saved |= {f"average/{name}": tensor for name, tensor in self.average.weights().items()}
        for name, parameter in self._network.named_parameters():
            for inner in self._inner:
                saved |= {f"moments/{name}/{key}": t for key, t in inner.state.get(parameter, {}).items()}
        return saved | {"updates": torch.tensor(self.updates)}

    def restore(self, saved: dict[str, Tensor]) -> None:
        """Load what `tensors` returned."""
        for prefix, network in (("live", self._network), ("average", self.average)):
            for name, tensor in network.weights().items():
                tensor.copy_(saved[f"{prefix}/{name}"])
        owners = {p: inner for inner in self._inner for group in inner.param_groups for p in group["params"]}
        for key, tensor in saved.items():
            if key.startswith("moments/"):
                _, name, moment = key.split("/")
                parameter = self._network.get_parameter(name)
                # The fused update needs each moment to have its parameter's device and memory layout.
                like = torch.empty_like(parameter if tensor.ndim else tensor, device=parameter.device)
                owners[parameter].state[parameter][moment] = like.copy_(tensor)
        self.updates = int(saved["updates"])
        self._hasten_norms()
