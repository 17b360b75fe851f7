"""The geometric correction, on exact flow of a known scene."""

import numpy as np
import pytest

from fvo_ros.camera import Camera
from fvo_ros.geometry import inverse, se3_exp, se3_log
from fvo_ros.odometry.correction import Prior, correct
from fvo_ros.odometry.flow import CENTRES, Flow
from fvo_ros.odometry.residuals import Optics, Residuals
from fvo_ros.odometry.scene import FOCAL, READOUT, Scene

CAMERA = Camera(224, 224, 170, 220, 111.5, 111.5)
OPTICS = Optics(CAMERA, np.array([0, 1], np.float32))
SECONDS = 0.05
ROOM = np.array([[-1.5, -1.0, -3], [2.0, 0.7, 3.5]])


def pose_at(time):
    return se3_exp(np.sin(np.outer(time, [2, 3, 1.5, 4, 5, 3])) * [0.4, 0.2, 0.5, 0.08, 0.15, 0.05])


def exact_flow(time, readout=0.0, zoom=1.0):
    """Inside a box, from the frame at `time` to the one before."""
    matrix = CAMERA.matrix * [zoom, zoom, 1]
    now = pose_at(time + readout * (CENTRES[1] - 111.5) / 224)
    rays = (now[:, :3, :3] @ np.linalg.solve(matrix, np.vstack([CENTRES, np.ones(784)])).T[..., None])[..., 0]
    reach = ((ROOM[:, None] - now[:, :3, 3]) / rays).max(0).min(1, keepdims=True)
    points, target = np.c_[now[:, :3, 3] + rays * reach, np.ones(784)], CENTRES
    for _ in range(3):
        before = inverse(pose_at(time - SECONDS + readout * (target[1] - 111.5) / 224))
        seen = matrix @ (before @ points[..., None])[:, :3, 0].T
        target = seen[:2] / seen[2]
    motion = np.vstack([target - CENTRES, np.full((2, 784), -3.0), np.zeros(784)])
    return motion, float(np.mean(1 / reach))


def follow(focal_sigma=0.01, spoil=lambda motion: None, **camera):
    """With a prior that is 0.3 degrees and a fifth of a step off. Returns the scene, turn errors and scales."""
    random, scene, log_unit, errors, scales = np.random.default_rng(0), Scene.unknown(focal_sigma), 0.0, [], []
    for time in np.arange(1, 81) * SECONDS:
        motion, inverse_depth = exact_flow(time, **camera)
        spoil(motion)
        flow, true = Flow(motion.reshape(5, 28, 28), None), (inverse(pose_at(time - SECONDS)) @ pose_at(time))[0]
        twist = se3_log(true) * np.repeat([inverse_depth, 1], 3)
        sigma = np.repeat([0.2 * np.linalg.norm(twist[:3]), 0.005], 3)
        prior = Prior(se3_exp(twist + sigma * random.normal(size=6)), np.diag(sigma**2), SECONDS)
        found = correct(Residuals(flow, scene, OPTICS), prior, rough=True)
        errors.append(np.degrees(np.linalg.norm(se3_log(inverse(true) @ found.motion)[3:])))
        scene, factor, growth = found.next_scene(scene, flow, SECONDS)
        log_unit += growth
        scales.append(np.log(factor * np.linalg.norm(found.motion[:3, 3]) / np.linalg.norm(true[:3, 3])) + log_unit)
    return scene, np.array(errors[10:]), np.array(scales[10:])


def test_a_rough_motion_is_made_exact_and_the_scale_is_carried():
    scene, errors, scales = follow()
    assert errors.mean() < 0.02
    assert scales.std() < 0.05  # the prior alone is a fifth off
    assert abs(scene.values[READOUT]) < 0.002


def test_a_rolling_shutter_is_measured():
    scene, errors, _ = follow(readout=0.03)
    assert scene.values[READOUT] == pytest.approx(0.03, abs=0.005)
    assert errors.mean() < 0.05


@pytest.mark.parametrize("zoom", [0.8, 1.2])
def test_an_unknown_focal_length_is_measured(zoom):
    assert np.exp(follow(focal_sigma=0.3, zoom=zoom)[0].values[FOCAL]) == pytest.approx(zoom, rel=0.03)


def test_a_fifth_of_the_view_may_move_on_its_own():
    def spoil(motion):
        motion.reshape(5, 28, 28)[:2, 5:25, 5:13] += np.reshape([3, -2], (2, 1, 1))

    assert follow(spoil=spoil)[1].mean() < 0.1
