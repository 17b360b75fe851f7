"""The confidence-weighted loss, and each model's terms."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fvo_ros.model.spec import WindowEstimate

Figures = dict[str, Tensor]  # for the log; "loss" is the one to minimise


def weighted(error: Tensor, expected: Tensor) -> Tensor:
    """L exp(-c) + c, where exp(c) is the expected error. It is least when that equals the mean error."""
    return error / expected + expected.log()


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b, which a GPU might otherwise round to TF32."""
    return (a[..., None] * b[..., None, :, :]).sum(-2)


def _axial(matrix: Tensor) -> Tensor:
    """The vector of matrix - matrix.T."""
    skew = matrix - matrix.mT
    return torch.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], -1)


def _trace(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1).sum(-1)


def nearest_rotation(matrix: Tensor) -> Tensor:
    """Procrustes, with a gradient that stays finite. The SVD's own does not where the input is a rotation."""
    eye = torch.eye(3, device=matrix.device, dtype=matrix.dtype)
    with torch.no_grad():
        u, _, vt = torch.linalg.svd(matrix.nan_to_num(0, 0, 0))
        u[..., 2] *= torch.linalg.det(u @ vt).sign()[..., None]
        rotation = _product(u, vt)
    # This is symmetric, so the Newton step below is zero. Its derivative is the projection's.
    stretch = _product(rotation.mT, matrix)
    curvature = (_trace(stretch)[..., None, None] + 1e-6) * eye - stretch
    step = torch.linalg.solve(curvature.detach(), _axial(stretch))
    return rotation + torch.linalg.cross(rotation, step[..., None, :])


def angle_between(a: Tensor, b: Tensor) -> Tensor:
    turn = _product(a.mT, b)
    return torch.atan2((_axial(turn).square().sum(-1) + 1e-13).sqrt(), _trace(turn) - 1)


def pose_terms(estimate: WindowEstimate, rotation: Tensor, translation: Tensor) -> Figures:
    """Geodesic and L1 errors. The estimate's rotation is on SO(3), and `translation` is in the estimate's unit."""
    turn = angle_between(estimate.rotation, rotation)
    shift = (estimate.translation - translation).abs().sum(-1)
    floor = 2e-5  # or a camera at rest would drive the expected errors to zero
    loss = weighted(turn + floor, estimate.rotation_error) + weighted(shift + floor, estimate.translation_error)
    return {"loss": loss.mean(), "rotation_degrees": turn.mean().rad2deg(), "translation": shift.mean()}


def small_terms(
    estimate: WindowEstimate, motions: Tensor, log_depth: Tensor, has_depth: Tensor, log_focal: Tensor, guessed: Tensor
) -> Figures:
    """Poses in units of the scene's depth; that depth, where `has_depth`; and the focal length, where `guessed`."""
    figures = pose_terms(estimate, motions[..., :3, :3], motions[..., :3, 3] / log_depth.exp()[:, None, None])
    for name, error, expected, counts, share in [
        ("log_depth", (estimate.log_depth - log_depth).abs(), estimate.depth_error, has_depth, 0.3),
        ("log_focal", (estimate.log_focal - log_focal).abs(), estimate.focal_error, guessed, 1.0),
    ]:
        figures["loss"] = figures["loss"] + share * (counts * weighted(error, expected)).mean()
        figures[name] = (counts * error).sum() / counts.sum().clamp(min=1)
    return figures


def flow_terms(stages: list[Tensor], truth: Tensor) -> Figures:
    """Over the stages of small's encoder. truth: (N, 2, H, W) in pixels."""
    loss = truth.new_zeros(())
    for stage in stages:
        error = stage[:, :2] - F.avg_pool2d(truth, truth.shape[-1] // stage.shape[-1])
        distance = (error.square().sum(1) + 1e-4).sqrt()
        if stage.shape[1] == 2:
            loss = loss + 0.5 * (distance + 0.3).sqrt().mean()
            continue
        # Student's t in two dimensions: its heavy tails leave sigma usable as a weight.
        log_sigma, rho = stage[:, 2:4], stage[:, 4]
        a, b = (error / log_sigma.exp()).unbind(1)
        squared = (a * a - 2 * rho * a * b + b * b) / (1 - rho * rho)
        surprise = 2.5 * (squared / 3).log1p() + log_sigma.sum(1) + 0.5 * (1 - rho * rho).log()
        loss = loss + 0.12 * surprise.mean() + 0.2 * (distance + 0.03).sqrt().mean()
    return {"loss": loss, "flow_pixels": distance.mean()}
