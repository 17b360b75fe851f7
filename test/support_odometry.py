"""A rendered drive, and running the real model over frames."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from fvo_ros import Camera, VisualOdometry
from fvo_ros.geometry import inverse


class Drive(NamedTuple):
    images: np.ndarray
    stamps: np.ndarray
    poses: np.ndarray  # from the first
    camera: Camera
    height: float


@cache
def drive(**changes):
    from fvo_ros.training.sequence import Sequence

    sequence = Sequence(**{"seconds": 5, "fps": 15, "width": 256, "height": 192, "seed": 1} | changes)
    poses = inverse(sequence.poses[0]) @ sequence.poses
    return Drive(
        np.array(list(sequence.images())), sequence.stamps + 100, poses, sequence.camera, sequence.camera_height
    )


def noisy(images, sigma=2.0):
    return np.clip(images + np.random.default_rng(0).normal(0, sigma, images.shape), 0, 255).round().astype(np.uint8)


def with_body(images, part):
    """With a part of every image showing the same patterned thing."""
    images, pattern = images.copy(), cv2.GaussianBlur(drive().images[60, ::-1], (3, 3), 0)
    for image in images:
        image[part] = pattern[part]
    return images


def follow(odometry, images, stamps):
    """The estimates and final poses, after checking what must hold for any input."""
    estimates = [odometry.track(image, stamp) for image, stamp in zip(images, stamps)]
    final = [pose for estimate in estimates for pose in estimate.final] + odometry.finish()
    assert [stamp for stamp, _ in final] == [estimate.stamp for estimate in estimates if not estimate.dropped]
    for estimate in estimates:
        assert np.isfinite(estimate.pose).all() and np.isfinite(estimate.twist).all()
        for covariance in estimate.pose_covariance, estimate.twist_covariance:
            assert np.allclose(covariance, covariance.T) and np.linalg.eigvalsh(covariance).min() > 0
    return estimates, np.array([pose for _, pose in final])


def odometry_for(drive, **settings):
    return VisualOdometry(drive.camera, **{"camera_height": drive.height} | settings)


def miss(pose, truth):
    """As a share of the way from the start."""
    return np.linalg.norm((pose - truth)[:3, 3]) / np.linalg.norm(truth[:3, 3])
