"""Differentiable overlap of pairs of boxes, row by row. Rows are cx, cy, w, h and, if oriented, angle."""

import math

import torch
from torch import Tensor

_EPS = 1e-7


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU (Zheng et al. 2020): IoU less penalties for the centres' distance and for the aspect ratio."""
    (centre_a, size_a), (centre_b, size_b) = a.split(2, -1)[:2], b.split(2, -1)[:2]
    offset, sizes = centre_a - centre_b, size_a + size_b
    # Along each axis: the length that the boxes share, or less than 0 by the gap between them.
    overlap = (sizes / 2 - offset.abs()).minimum(size_a.minimum(size_b))
    shared_w, shared_h = overlap.relu().unbind(-1)
    (w_a, h_a), (w_b, h_b) = size_a.unbind(-1), size_b.unbind(-1)
    shared = shared_w * shared_h
    iou = shared / ((w_b * h_b + _EPS).addcmul(w_a, h_a) - shared)
    distance = offset.square().sum(-1) / ((sizes - overlap).square().sum(-1) + _EPS)
    aspect = 4 / math.pi**2 * (w_b.atan2(h_b) - w_a.atan2(h_a + _EPS)).square()
    weight = (aspect / (1 + _EPS - iou + aspect)).detach()
    return iou - distance.addcmul(weight, aspect)


def _gaussian(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each box's centre, its covariance (..., 3) as xx, yy and xy, and the determinant of that."""
    centre, size, rest = boxes.split(2, -1)
    along, across = (size.square() / 12 + 1e-3).unbind(-1)
    # The head finds the angle from its shape values, and no gradient passes back through that.
    angle = rest[..., 0].detach()
    cos, sin = angle.cos(), angle.sin()
    excess = (along - across) * cos
    turned = excess * cos
    return centre, torch.stack([across + turned, along - turned, excess * sin], -1), along * across


def probabilistic_iou(a: Tensor, b: Tensor) -> Tensor:
    """ProbIoU (Llerena et al. 2021): 1 less the Hellinger distance between the boxes taken as Gaussians."""
    (centre_a, covariance_a, determinant_a), (centre_b, covariance_b, determinant_b) = map(_gaussian, (a, b))
    xx, yy, xy = covariance_a.lerp(covariance_b, 0.5).unbind(-1)
    dx, dy = (centre_a - centre_b).unbind(-1)
    determinant = (xx * yy - xy**2).clamp(min=_EPS)
    own = (determinant_a * determinant_b).sqrt()
    bhattacharyya = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (8 * determinant)
    bhattacharyya = bhattacharyya + 0.5 * torch.log(determinant / own)
    return 1 - (1 - (-bhattacharyya.clamp(0, 100)).exp() + 1e-6).sqrt()


def box_overlap(predicted: Tensor, true: Tensor) -> Tensor:
    """The measure that suits the predictions: CIoU for four columns, ProbIoU for five."""
    return probabilistic_iou(predicted, true) if predicted.shape[-1] == 5 else complete_iou(predicted, true)
