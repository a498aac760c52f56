"""Trains the default backbone to predict the features of DINOv2 (Oquab et al. 2023) on overhead imagery.

The teacher is run once on each of a few thousand pictures. The student sees each picture many times, turned,
rescaled, shifted and recoloured, and must predict the same features in the same places. No labels are used.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from backend.modelfile.card import RGB
from backend.networks.backbones import TimmBackbone
from backend.networks.devices import autocast, reduced_precision
from backend.reporting import Reporter
from backend.training.data.colour import jitter_colour
from backend.training.optim.cpu_layers import use_cpu_layers
from backend.training.optim.muon import Muon
from backend.training.recipes import Augmentation

TEACHER = "vit_small_patch14_reg4_dinov2.lvd142m"
_TEACHER_REVISION = "c04b5193082a8d5b0c4856c7937384a48136c5de"
_TEACHER_PX, _STUDENT_PX = 224, 160
_LAYERS, _COMPONENTS = [5, 11], 96
"""The teacher's blocks that are matched, and how many principal components of each."""
_FITTED_PICTURES = 400
_BATCH = 12
_SHOWN_SHARE = (0.7, 1.0)
"""Of a picture's side, in one view of the student's."""
_SHUFFLED_BANDS = 0.2
"""The share of pictures in false colour, which gives shapes that the imagery has in one colour only."""
_BEFORE_TEACHER = Augmentation(hue=0.08, saturation=0.7, brightness=0.3, stretch=0.2, blur=0.1, grey=0.08)
_AFTER_TEACHER = Augmentation(hue=0.02, saturation=0.3, brightness=0.2, stretch=0.08, blur=0.08)
_CPU = torch.device("cpu")

Imagery = Sequence[tuple[float, Sequence[Image.Image], tuple[int, int]]]
"""Each source's share of the pictures, its images, and the least and the most pixels of a picture's side."""


def draw_pictures(imagery: Imagery, count: int, rng: np.random.Generator) -> Tensor:
    """uint8 (count, 3, side, side): squares of many sizes, in many colours."""
    pictures = torch.empty(count, 3, _TEACHER_PX, _TEACHER_PX, dtype=torch.uint8)
    for picture, source in zip(
        pictures, rng.choice(len(imagery), count, p=[share for share, *_ in imagery]), strict=True
    ):
        _, images, sides = imagery[source]
        areas = np.array([image.width * image.height for image in images])
        image = images[rng.choice(len(images), p=areas / areas.sum())]
        side = min(math.exp(rng.uniform(*np.log(sides))), *image.size)
        x, y = rng.uniform(0, np.subtract(image.size, side))
        square = image.resize((_TEACHER_PX,) * 2, Image.Resampling.BICUBIC, (x, y, x + side, y + side))
        planes = torch.from_numpy(np.array(square)).permute(2, 0, 1) / 255
        if rng.random() < _SHUFFLED_BANDS:
            planes = planes[rng.permutation(3).tolist()]
        picture.copy_(jitter_colour(planes, RGB, _BEFORE_TEACHER, rng) * 255 + 0.5)
    return pictures


@torch.no_grad()
def teacher_features(pictures: Tensor, reporter: Reporter) -> Tensor:
    """float16 (pictures, channels, 16, 16), with a mean square of 1.

    Each position's mean is removed, since a convolutional student cannot know where in a picture it is.
    """
    source = {"hf_hub_id": f"timm/{TEACHER}@{_TEACHER_REVISION}"}
    teacher: Any = timm.create_model(TEACHER, True, pretrained_cfg_overlay=source, img_size=_TEACHER_PX)
    dtype = reduced_precision(_CPU) or torch.float32
    teacher.eval().to(dtype)
    mean, deviation = (torch.tensor(teacher.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))

    def layers(some: Tensor) -> Tensor:
        images = ((some / 255 - mean) / deviation).to(dtype)
        maps = teacher.forward_intermediates(images, _LAYERS, norm=True, intermediates_only=True)
        return torch.stack(maps, 1).float()

    first = torch.cat([layers(some) for some in pictures[:_FITTED_PICTURES].split(8)])
    centre = first.mean(0)
    tokens = (first - centre).permute(1, 0, 3, 4, 2).flatten(1, 3)
    variances, axes = (part[..., -_COMPONENTS:] for part in torch.linalg.eigh(tokens.mT @ tokens))
    # Half-way to white, so that the few largest components do not take all of the student's capacity.
    variances = variances / tokens.shape[1]
    axes = axes * (variances**-0.25 / variances.sqrt().mean(1, keepdim=True).sqrt())[:, None]
    features = []
    for some in pictures.split(8):
        features.append(torch.einsum("blchw,lck->blkhw", layers(some) - centre, axes).flatten(1, 2).half())
        reporter.progress("Running the teacher", 8 * len(features), len(pictures))
    return torch.cat(features)


def _views(pictures: Tensor, features: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A batch for the student, and the teacher's features on its cells of 8 px."""
    chosen, placements = rng.integers(len(pictures), size=_BATCH), []
    for share in rng.uniform(*_SHOWN_SHARE, _BATCH):
        symmetry = np.eye(2)[rng.permutation(2)] * rng.choice([-1, 1], 2)
        placements.append(np.column_stack([share * symmetry, rng.uniform(-1, 1, 2) * (1 - share)]))
    theta = torch.tensor(np.array(placements), dtype=torch.float32)

    def sample(maps: Tensor, side: int) -> Tensor:
        grid = functional.affine_grid(theta, [_BATCH, 1, side, side], align_corners=False)
        return functional.grid_sample(maps[chosen].float(), grid, padding_mode="border", align_corners=False)

    images = [jitter_colour(image / 255, RGB, _AFTER_TEACHER, rng) for image in sample(pictures, _STUDENT_PX)]
    targets = sample(features, _STUDENT_PX // 8)
    return torch.stack(images).contiguous(memory_format=torch.channels_last), targets


def distil(
    backbone: TimmBackbone, pictures: Tensor, features: Tensor, steps: int, rate: float, reporter: Reporter
) -> None:
    """Train `backbone.features` in place, through a linear head that is then thrown away."""
    student, rng = backbone.features, np.random.default_rng(0)
    width = sum(student.feature_info.channels())
    head = nn.Sequential(nn.BatchNorm2d(width), nn.Conv2d(width, features.shape[1], 1))
    nn.ModuleList([student, head]).to(memory_format=torch.channels_last)
    use_cpu_layers(student)
    for parameter in backbone.costly_parameters():
        parameter.requires_grad_(False)
    live = [parameter for parameter in student.parameters() if parameter.requires_grad]
    dtype = reduced_precision(_CPU)
    own = torch.optim.AdamW(head.parameters(), 0.003, fused=True)
    others = {
        Muon([{"params": [p for p in live if p.ndim > 1]}], dtype is not None): rate,
        torch.optim.AdamW([p for p in live if p.ndim == 1], weight_decay=0, fused=True): rate / 5,
    }
    loss = 1.0
    for step in range(steps):
        images, targets = _views(pictures, features, rng)
        with autocast(_CPU, dtype):
            fine, coarse = student((images - backbone.mean) * backbone.inverse_std)
            predicted = head(torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1))
        error = functional.mse_loss(predicted.float(), targets)
        error.backward()
        decay = min(2 * (1 - step / steps), 1)
        own.param_groups[0]["lr"] = 0.003 * decay
        # The backbone waits for the head, whose first errors would only disturb it.
        for optimiser, peak in others.items():
            optimiser.param_groups[0]["lr"] = peak * decay * float(np.clip(step / 100 - 1, 0, 1))
        for optimiser in (own, *others):
            optimiser.step()
            optimiser.zero_grad()
        loss += 0.02 * (error.item() - loss)
        if step % 250 == 249:
            reporter.info(f"Step {step + 1:,}: {loss:.3f} of the teacher's variance is unexplained.")
