"""Batches of augmented crops, read straight from the rasters.

A sample depends only on the seed and its own number. So a run repeats exactly, resumes with no state, and is
shared among threads and processes with no coordination.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import PAD_VALUE, Ints
from backend.training.data.batch import LATTICE_PX, Batch
from backend.training.data.cache import BlockCache
from backend.training.data.colour import featureless_image, jitter_colour
from backend.training.data.crop_positions import RandomPositions, grid_tiles
from backend.training.data.crops import Crop, Placement, cut_crop
from backend.training.data.mask_samples import sample_masks
from backend.training.data.sources import Source
from backend.training.recipes import Recipe

_FREE_TURNS = 0.5
"""The share of crops turned by any angle. Boxes with no outlines would grow, so they get quarter turns."""


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> Ints:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


class Sampler:
    """Makes the batches of one run: square crops of `crop_px`, augmented as the recipe says."""

    def __init__(
        self,
        sources: Sequence[Source],
        kind: Geometry,
        bands: tuple[str, ...],
        crop_px: int,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._kind, self._bands, self._side = kind, bands, crop_px
        self._recipe, self._seed = recipe, seed
        self._cache = BlockCache()
        self._turns_freely = all(source.turns_freely(kind) for source in sources)
        self._positions = RandomPositions(sources, crop_px)
        self._class_weights = torch.tensor(
            self._positions.class_weights(recipe.emphasis.rarity), dtype=torch.float32
        )
        self._tiles = grid_tiles(sources, *recipe.grid) if recipe.grid else []
        self.crops_per_epoch = len(self._tiles) or self._positions.crops_per_epoch
        """As many as cover the labelled area once."""

    def batch(self, number: int) -> Batch:
        """Make the batch with this number."""
        crops = [self.sample(number * self._recipe.batch + i) for i in range(self._recipe.batch)]
        rows = [np.column_stack([crop.objects.xywha, crop.objects.classes]) for crop in crops]
        masks = None
        if self._kind.has_outline:
            rng = np.random.default_rng([self._seed, number, 1])
            masks = torch.from_numpy(
                np.stack([sample_masks(crop.objects, self._side, rng) for crop in crops])
            )
        batch = Batch.of(
            torch.stack([(crop.image * 255).add_(0.5).to(torch.uint8) for crop in crops]),
            rows,
            torch.from_numpy(np.stack([crop.labelled for crop in crops])),
            self._class_weights,
            masks,
        )
        dx, dy = np.random.default_rng([self._seed, number, 2]).integers(self._side // 4, size=2).tolist()
        return replace(batch, shift_px=(dx, dy))

    def sample(self, number: int) -> Crop:
        """Make the crop with this number."""
        rng = np.random.default_rng([self._seed, number])
        crop = self._compose(number, rng)
        if rng.random() >= self._recipe.augmentation.mixup:
            return crop
        other = self._compose(None, rng)
        return Crop(
            crop.image.lerp(other.image, float(rng.beta(32, 32))),
            crop.valid | other.valid,
            Objects.concatenate([crop.objects, other.objects]),
            crop.labelled & other.labelled,
        )

    def _compose(self, number: int | None, rng: np.random.Generator) -> Crop:
        """One crop, or a mosaic of four that meet at a random point."""
        side = self._side
        if rng.random() >= self._recipe.augmentation.mosaic:
            return self._piece(number, side, side, rng)
        x, y = (int(cut) // LATTICE_PX * LATTICE_PX for cut in rng.uniform(0.25, 0.75, 2) * side)
        a, b, c, d = (
            self._piece(number if i == 0 else None, width, height, rng)
            for i, (height, width) in enumerate(itertools.product((y, side - y), (x, side - x)))
        )
        moved = [a.objects, b.objects.shifted(x, 0), c.objects.shifted(0, y), d.objects.shifted(x, y)]
        return Crop(
            torch.cat([torch.cat([a.image, b.image], -1), torch.cat([c.image, d.image], -1)], -2),
            torch.cat([torch.cat([a.valid, b.valid], -1), torch.cat([c.valid, d.valid], -1)], -2),
            Objects.concatenate(moved),
            np.block([[a.labelled, b.labelled], [c.labelled, d.labelled]]),
        )

    def _piece(self, number: int | None, width: int, height: int, rng: np.random.Generator) -> Crop:
        limits = self._recipe.augmentation
        if rng.random() < limits.blank:
            image = featureless_image(len(self._bands), width, height, rng)
            labelled = np.ones((height // LATTICE_PX, width // LATTICE_PX), bool)
            return Crop(image, torch.ones(height, width, dtype=torch.bool), Objects.empty(), labelled)
        source, placement = self._placement(number, width, height, rng)
        crop = cut_crop(source, placement, self._kind, self._cache)
        image = jitter_colour(crop.image, self._bands, limits, rng)
        if not crop.valid.numpy().all():
            image.masked_fill_(~crop.valid, PAD_VALUE / 255)
        return replace(crop, image=image)

    def _placement(
        self, number: int | None, width: int, height: int, rng: np.random.Generator
    ) -> tuple[Source, Placement]:
        zoom = math.exp(rng.uniform(*np.log(self._recipe.augmentation.zoom)))
        quarters, mirrored = int(rng.integers(4)), bool(rng.integers(2))
        turn = quarters * math.pi / 2
        if self._turns_freely and rng.random() < _FREE_TURNS:
            turn += rng.uniform(-1, 1) * math.pi / 4
        extent = np.array([height, width] if quarters % 2 else [width, height]) / zoom

        limits = None
        if self._recipe.grid:
            # An epoch visits each tile once. The other pieces of a mosaic or a mixup are any tiles.
            side, count = self._recipe.grid[0], len(self._tiles)
            index = (
                rng.integers(count)
                if number is None
                else _epoch_order(self._seed, number // count, count)[number % count]
            )
            source, x, y = self._tiles[index]
            size = np.minimum(side, [source.view.width, source.view.height])
            centre = (x, y) + size / 2 + rng.uniform(-1, 1, 2) * np.maximum((size - extent) / 2, 0.1 * size)
            limits = (x, y, x + side, y + side)
        else:
            source, centre = self._positions.draw(extent, rng)
        return source, Placement((centre[0], centre[1]), width, height, zoom, turn, mirrored, limits)
