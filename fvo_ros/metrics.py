"""Trajectory errors. `estimate` and `truth` are (N, 4, 4) poses of one frame at the same N moments."""

from typing import Literal

import numpy as np

from fvo_ros.geometry import inverse, procrustes, rigid, se3_log, so3_log

Alignment = Literal["none", "se3", "sim3"]
KITTI_LENGTHS = np.arange(100, 900, 100)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def lengths(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(poses[..., :3, 3], axis=-1)


def angles(poses: np.ndarray) -> np.ndarray:
    return np.linalg.norm(so3_log(poses[..., :3, :3]), axis=-1)


def motions(poses: np.ndarray, frames: int = 1) -> np.ndarray:
    """Each pose as seen from the one so many frames before."""
    return inverse(poses[:-frames]) @ poses[frames:]


def distances(poses: np.ndarray) -> np.ndarray:
    """The path's length up to each pose."""
    return np.r_[0, np.cumsum(lengths(motions(poses)))]


def twists(stamps: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The N - 1 constant velocities, in the moving frame, from each pose to the next. Zero if no time passes."""
    spans = np.diff(stamps)[:, None]
    return se3_log(motions(poses)) / np.where(spans > 0, spans, np.inf)


def align(estimate: np.ndarray, truth: np.ndarray, how: Alignment) -> tuple[np.ndarray, float]:
    """The estimate in the truth's world, and the factor put on its size.

    "none" only makes the first poses meet. The others are Umeyama's least-squares fit of the positions.
    """
    if how == "none":
        return truth[0] @ inverse(estimate[0]) @ estimate, 1.0
    source, target = estimate[:, :3, 3], truth[:, :3, 3]
    centre = target.mean(0)
    source, target = source - source.mean(0), target - centre
    rotation = procrustes(target.T @ source)
    turned = source @ rotation.T
    scale = float((turned * target).sum() / (turned * turned).sum()) if how == "sim3" and turned.any() else 1.0
    return rigid(rotation @ estimate[:, :3, :3], scale * turned + centre), scale


def position_errors(estimate: np.ndarray, truth: np.ndarray, how: Alignment) -> np.ndarray:
    return np.linalg.norm(align(estimate, truth, how)[0][:, :3, 3] - truth[:, :3, 3], axis=1)


def ate(estimate: np.ndarray, truth: np.ndarray, how: Alignment = "none") -> float:
    """The absolute trajectory error: the root mean square distance in metres."""
    return rms(position_errors(estimate, truth, how))


def rpe(estimate: np.ndarray, truth: np.ndarray, frames: int = 1) -> tuple[float, float]:
    """The relative pose error over all pairs so many frames apart: root mean square metres and degrees."""
    errors = inverse(motions(truth, frames)) @ motions(estimate, frames)
    return rms(lengths(errors)), float(np.degrees(rms(angles(errors))))


def kitti_drift(estimate: np.ndarray, truth: np.ndarray) -> tuple[float, float] | None:
    """Percent and degrees per 100 m, over stretches of 100 to 800 m from every tenth frame. None under 100 m."""
    along = distances(truth)
    first, span = (grid.ravel() for grid in np.meshgrid(np.arange(0, len(truth), 10), KITTI_LENGTHS))
    last = np.searchsorted(along, along[first] + span, side="right")
    first, last, span = (values[last < len(truth)] for values in (first, last, span))
    if not len(span):
        return None
    errors = inverse(inverse(estimate[first]) @ estimate[last]) @ inverse(truth[first]) @ truth[last]
    return float(np.mean(lengths(errors) / span) * 100), float(np.degrees(np.mean(angles(errors) / span)) * 100)
