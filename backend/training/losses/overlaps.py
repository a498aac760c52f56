"""Differentiable overlap of pairs of boxes, row by row. Rows are cx, cy, w, h and, if oriented, angle."""

import math

import torch
from torch import Tensor

_EPS = 1e-7


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """CIoU (Zheng et al. 2020): IoU less penalties for the centres' distance and for the aspect ratio."""
    low_a, high_a = a[..., :2] - a[..., 2:4] / 2, a[..., :2] + a[..., 2:4] / 2
    low_b, high_b = b[..., :2] - b[..., 2:4] / 2, b[..., :2] + b[..., 2:4] / 2
    shared_w, shared_h = (high_a.minimum(high_b) - low_a.maximum(low_b)).clamp(min=0).unbind(-1)
    shared = shared_w * shared_h
    iou = shared / (a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared + _EPS)
    diagonal = (high_a.maximum(high_b) - low_a.minimum(low_b)).square().sum(-1)
    distance = (a[..., :2] - b[..., :2]).square().sum(-1)
    turn = (b[..., 2] / (b[..., 3] + _EPS)).atan() - (a[..., 2] / (a[..., 3] + _EPS)).atan()
    aspect = 4 / math.pi**2 * turn.square()
    weight = (aspect / (1 - iou + aspect + _EPS)).detach()
    return iou - distance / (diagonal + _EPS) - weight * aspect


def _variances(boxes: Tensor) -> Tensor:
    return boxes[..., 2:4].square() / 12 + 1e-3


def _covariance(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    along, across = _variances(boxes).unbind(-1)
    cos, sin = boxes[..., 4].cos(), boxes[..., 4].sin()
    return along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin


def probabilistic_iou(a: Tensor, b: Tensor) -> Tensor:
    """ProbIoU (Llerena et al. 2021): 1 less the Hellinger distance between the boxes taken as Gaussians."""
    xx, yy, xy = ((p + q) / 2 for p, q in zip(_covariance(a), _covariance(b), strict=True))
    dx, dy = (a[..., :2] - b[..., :2]).unbind(-1)
    determinant = (xx * yy - xy**2).clamp(min=_EPS)
    own = (_variances(a).prod(-1) * _variances(b).prod(-1)).sqrt()
    bhattacharyya = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (8 * determinant)
    bhattacharyya = bhattacharyya + 0.5 * torch.log(determinant / own)
    return 1 - (1 - (-bhattacharyya.clamp(0, 100)).exp() + 1e-6).sqrt()


def box_overlap(predicted: Tensor, true: Tensor) -> Tensor:
    """The measure that suits the predictions: CIoU for four columns, ProbIoU for five."""
    return probabilistic_iou(predicted, true) if predicted.shape[-1] == 5 else complete_iou(predicted, true)
