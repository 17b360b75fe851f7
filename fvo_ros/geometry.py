"""Rotations and rigid transforms. Functions take stacks; six-vectors put translation first, as ROS does.

The per-frame ones are plain NumPy, since a scipy Rotation costs more to make than they do to run.
"""

import numpy as np
from numpy.typing import ArrayLike

# Optical axes (x right, y down, z forward) as seen from body axes (x forward, y left, z up).
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])

_EYE = np.eye(3)
_GENERATORS = np.cross(_EYE[:, None], _EYE).transpose(0, 2, 1).reshape(3, 9)


def skew(vector: np.ndarray) -> np.ndarray:
    """The matrix that takes the cross product with `vector`."""
    return (vector @ _GENERATORS).reshape(*vector.shape[:-1], 3, 3)


def so3_exp(rotvec: np.ndarray) -> np.ndarray:
    angle = np.sqrt((rotvec * rotvec).sum(-1))[..., None, None] + 1e-30
    axis = skew(rotvec) / angle
    return _EYE + np.sin(angle) * axis + 2 * np.sin(angle / 2) ** 2 * (axis @ axis)


def so3_log(rotation: np.ndarray) -> np.ndarray:
    flat = rotation.reshape(-1, 9)
    cosine = (flat[:, ::4].sum(1) - 1) / 2
    if cosine.size and cosine.min() < -0.99:  # near half a turn the skew part no longer gives the axis
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(flat.reshape(-1, 3, 3)).as_rotvec().reshape(rotation.shape[:-1])
    axis = flat @ _GENERATORS.T / 2
    sine = np.sqrt((axis * axis).sum(1)) + 1e-30
    return (axis * (np.arctan2(sine, cosine) / sine)[:, None]).reshape(rotation.shape[:-1])


def procrustes(matrix: np.ndarray) -> np.ndarray:
    """The nearest rotation."""
    u, _, vt = np.linalg.svd(matrix)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def frechet_mean(rotations: np.ndarray, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The rotation with the least weighted squared angle to `rotations` (..., n, 3, 3). Weights sum to 1."""
    mean = start
    for _ in range(30):
        offsets = so3_log(mean.swapaxes(-1, -2)[..., None, :, :] @ rotations)
        step = weights[..., None, :] @ offsets
        mean = mean @ so3_exp(step[..., 0, :])
        # One step is exact for a flat space; curvature leaves about this much.
        if np.abs(step).max() * (weights[..., None, :] @ (offsets * offsets)).max() < 1e-8:
            break
    return mean


def rigid(rotation: np.ndarray, translation: ArrayLike) -> np.ndarray:
    pose = np.zeros((*rotation.shape[:-2], 4, 4))
    pose[..., :3, :3], pose[..., :3, 3], pose[..., 3, 3] = rotation, translation, 1
    return pose


def inverse(pose: np.ndarray) -> np.ndarray:
    back = pose[..., :3, :3].swapaxes(-1, -2)
    return rigid(back, -(back @ pose[..., :3, 3:])[..., 0])


def adjoint(a_from_b: np.ndarray) -> np.ndarray:
    """The 6 x 6 map from a twist in frame b to the same motion's twist in frame a."""
    rotation = a_from_b[..., :3, :3]
    result = np.zeros((*rotation.shape[:-2], 6, 6))
    result[..., :3, :3] = result[..., 3:, 3:] = rotation
    result[..., :3, 3:] = skew(a_from_b[..., :3, 3]) @ rotation
    return result


def _left_jacobian(rotvec: np.ndarray) -> np.ndarray:
    angle = np.maximum(np.sqrt((rotvec * rotvec).sum(-1))[..., None, None], 1e-4)
    cross = skew(rotvec)
    return _EYE + 2 * (np.sin(angle / 2) / angle) ** 2 * cross + (angle - np.sin(angle)) / angle**3 * (cross @ cross)


def se3_exp(twist: np.ndarray) -> np.ndarray:
    return rigid(so3_exp(twist[..., 3:]), (_left_jacobian(twist[..., 3:]) @ twist[..., :3, None])[..., 0])


def se3_log(pose: np.ndarray) -> np.ndarray:
    rotvec = so3_log(pose[..., :3, :3])
    return np.concatenate([np.linalg.solve(_left_jacobian(rotvec), pose[..., :3, 3:])[..., 0], rotvec], -1)


def to_quaternion(rotation: np.ndarray) -> np.ndarray:
    """x, y, z, w, with w >= 0."""
    half = so3_log(rotation) / 2
    angle = np.sqrt((half * half).sum(-1, keepdims=True)) + 1e-30
    return np.concatenate([half * (np.sin(angle) / angle), np.cos(angle)], -1)


def from_quaternion(quaternion: ArrayLike) -> np.ndarray:
    """From x, y, z, w of any length but zero."""
    unit = np.asarray(quaternion, float)
    unit = unit / np.linalg.norm(unit, axis=-1, keepdims=True)
    cross = skew(unit[..., :3])
    return _EYE + 2 * unit[..., 3:, None] * cross + 2 * (cross @ cross)
