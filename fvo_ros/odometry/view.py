"""Draws what a matching model saw."""

import cv2
import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.model.spec import SIZE
from fvo_ros.odometry.flow import CENTRES, Flow
from fvo_ros.odometry.scene import Scene

_ZOOM = 3


def draw(pixels: np.ndarray, flow: Flow | None) -> np.ndarray:
    """The model's input, with a stroke from each cell to where it was: green if sure, red if not."""
    image = cv2.resize(np.repeat(pixels, 3 // pixels.shape[2], 2), (_ZOOM * SIZE, _ZOOM * SIZE))
    if flow is not None:
        ends = (np.nan_to_num(np.stack([CENTRES.T, flow.target.T], 1)).clip(-SIZE, 2 * SIZE) + 0.5) * _ZOOM
        grades = np.digitize(flow.sigma, [0.15, 0.5])
        for grade, colour in enumerate([(0, 230, 0), (255, 210, 0), (255, 40, 40)]):
            cv2.polylines(image, list(ends[flow.seen & (grades == grade)].astype(np.int32)), False, colour, 2)
    return image


def points(scene: Scene, camera: Camera) -> np.ndarray:
    """(N, 3): the key frame's cells whose depth is known within a fifth, in its unit."""
    mean, known = scene.inverse_depths()[0], scene.known(0.2)
    return (scene.rays(camera)[:, known] / mean[known]).T
