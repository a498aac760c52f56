"""From a batch to gradients: mixed precision, DDP, and smaller pieces when memory runs out."""

from collections.abc import Callable
from contextlib import nullcontext
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from backend.devices import DeviceError
from backend.networks.dense_head import DenseHead
from backend.networks.devices import autocast, is_out_of_memory
from backend.networks.network import Network
from backend.reporting import Reporter
from backend.training.data.batch import Batch
from backend.training.losses.anchor_loss import anchor_loss
from backend.training.losses.consistency import consistency_loss, with_shifted_copies
from backend.training.losses.dense_loss import dense_loss
from backend.training.optim.casting import CastFilters
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import Emphasis


def compute_loss(network: Network, maps: list[Tensor], batch: Batch, emphasis: Emphasis) -> dict[str, Tensor]:
    """The loss of the network's own family, for one image, by part."""
    head = network.head
    return (
        dense_loss(head, maps, batch, emphasis)
        if isinstance(head, DenseHead)
        else anchor_loss(head, maps, batch)
    )


def _distributed(network: Network) -> DistributedDataParallel:
    """Each process keeps its own batch norm statistics. Newer versions of torch renamed the option."""
    is_renamed = "forward_sync_buffers" in signature(DistributedDataParallel).parameters
    option: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(network, **option)


class Backpropagation:
    """Adds a batch's gradients to the network's."""

    def __init__(
        self,
        network: Network,
        group: ProcessGroup,
        dtype: torch.dtype | None,
        scaler: torch.amp.GradScaler,
        emphasis: Emphasis,
        reporter: Reporter,
    ) -> None:
        self._network, self._group, self._dtype = network, group, dtype
        self._scaler, self._emphasis, self._reporter = scaler, emphasis, reporter
        self._runner: Callable[[Tensor], list[Tensor]] = network
        # DDP must see each gradient as it arrives, to share it while the rest are computed.
        if dtype is not None and group.device.type != "cpu" and group.size == 1:
            self._runner = CastFilters(network, dtype)
        self.piece_size: int | None = None
        """The most crops that go through the network at once. None until memory has run out."""

    def __call__(self, batch: Batch) -> dict[str, float]:
        """Returns the loss for one image, by part."""
        if not self._network.training:
            self._network.train()
        if self._group.size > 1 and self._runner is self._network:
            # Running out of memory inside DDP would leave the others waiting, so find the size first.
            self._fit_in_memory(batch)
            self._network.zero_grad()
            self._runner = _distributed(self._network)
        return self._fit_in_memory(batch)

    def _fit_in_memory(self, batch: Batch) -> dict[str, float]:
        while True:
            size = min(self.piece_size or len(batch), len(batch))
            try:
                return self._run(batch, size)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if size == 1 or isinstance(self._runner, DistributedDataParallel):
                raise DeviceError(
                    f"The device ran out of memory with {size} crop(s) at a time. Close other programs "
                    "that use it, choose a smaller --arch, or use --device cpu.",
                    "out of memory",
                )
            self.piece_size = size // 2
            self._network.zero_grad()
            torch.cuda.empty_cache()
            self._reporter.warn(f"Out of memory: lowering the batch to {self.piece_size} crop(s) at a time.")

    def _losses(self, piece: Batch) -> dict[str, Tensor]:
        images, gain = piece.images / 255, self._emphasis.consistency
        if gain:
            images = with_shifted_copies(images, piece.shift_px)
        with autocast(self._group.device, self._dtype):
            maps = self._runner(images.contiguous(memory_format=torch.channels_last))
        if not gain:
            return compute_loss(self._network, maps, piece, self._emphasis)
        parts = compute_loss(self._network, [level[: len(piece)] for level in maps], piece, self._emphasis)
        unsteady = consistency_loss(self._network.head, maps, len(piece), piece.shift_px)
        return parts | {"consistency": gain * unsteady}

    def _run(self, batch: Batch, size: int) -> dict[str, float]:
        runner, sums = self._runner, []
        for start in range(0, len(batch), size):
            piece = (batch if size == len(batch) else batch[start : start + size]).to(self._group.device)
            more_to_come = start + size < len(batch)
            with (
                runner.no_sync()
                if more_to_come and isinstance(runner, DistributedDataParallel)
                else nullcontext()
            ):
                parts = self._losses(piece)
                # The published rates expect a sum over all images, and DDP averages over the processes.
                summed = torch.stack(list(parts.values())) * len(piece)
                self._scaler.scale(summed.sum() * self._group.size).backward()
            sums.append(summed.detach())
        # The host waits for the device here, once.
        totals = sum(sums[1:], sums[0]).tolist()
        return {name: total / len(batch) for name, total in zip(parts, totals, strict=True)}
