import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from fvo_ros.geometry import rigid, so3_exp
from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.trajectory import Trajectory


def window(random, spread=0.1):
    errors = np.exp(random.normal(size=(2, PAIRS)))
    return WindowEstimate(so3_exp(random.normal(0, spread, (PAIRS, 3))), random.normal(size=(PAIRS, 3)), *errors)


def batch_fusion(windows, pairs):
    """The paper's definition, by a general optimiser. `windows` maps each window's last pair to it."""
    poses = [np.eye(4)]
    for pair in range(pairs):
        places = [(w, pair - last + PAIRS - 1) for last, w in windows.items() if 0 <= last - pair < PAIRS]
        rotation, translation, turn_error, step_error = (np.array([w[k][i] for w, i in places]) for k in range(4))

        def offsets(rotvec, rotation=rotation, error=turn_error):
            turns = (Rotation.from_rotvec(rotvec).inv() * Rotation.from_matrix(rotation)).as_rotvec()
            return (turns / np.sqrt(error)[:, None]).ravel()

        mean = Rotation.from_rotvec(least_squares(offsets, np.zeros(3), xtol=1e-12, ftol=1e-14).x).as_matrix()
        poses.append(poses[-1] @ rigid(mean, np.average(translation, 0, 1 / step_error)))
    return np.array(poses[1:])


@pytest.mark.parametrize("step", [1, 3, 7])
def test_final_poses_equal_batch_fusion(step):
    random, trajectory, windows, final = np.random.default_rng(step), Trajectory(), {}, []
    for pair in range(22):
        trajectory.extend(pair, np.eye(4))
        if pair % step == 0:
            windows[pair] = window(random)
            trajectory.fuse(windows[pair])
            final += trajectory.take_final()
            assert len(final) == max(pair + 1 - PAIRS, 0)
    live = trajectory.pose
    trajectory.settle()
    final += trajectory.take_final()
    wanted = batch_fusion(windows, 22)
    assert [stamp for stamp, _ in final] == list(range(22))
    assert np.allclose([pose for _, pose in final], wanted, atol=1e-5)
    assert np.allclose(live, wanted[-1], atol=1e-5)


def test_a_frame_between_keys_moves_with_its_key():
    trajectory, aside = Trajectory(), rigid(np.eye(3), [0.5, 0, 0])
    for key, length in enumerate([1.0, 3.0]):
        trajectory.extend(key, np.eye(4))
        trajectory.fuse(
            WindowEstimate(np.eye(3)[None].repeat(PAIRS, 0), np.full((PAIRS, 3), [0, 0, length]), *np.ones((2, PAIRS)))
        )
        trajectory.follow(key + 0.5, aside)
    trajectory.settle()
    assert np.allclose(
        [pose[:3, 3] for _, pose in trajectory.take_final()], [[0, 0, 2], [0.5, 0, 2], [0, 0, 5], [0.5, 0, 5]]
    )


def test_state_does_not_grow_while_driving_or_parked():
    trajectory, one, sizes, count = Trajectory(), window(np.random.default_rng(0), 0.01), [], 0
    for frame in range(6000):
        if frame < 3000:
            trajectory.extend(frame + 0.5, np.eye(4))
            trajectory.fuse(one)
        else:
            trajectory.follow(frame + 0.5, np.eye(4))
        count += len(trajectory.take_final())
        if frame in (500, 2999, 5999):
            sizes.append(len(pickle.dumps(trajectory)))
    assert max(sizes) < 1.01 * sizes[0]
    assert count == 6000
    assert np.allclose(trajectory.pose[:3, :3] @ trajectory.pose[:3, :3].T, np.eye(3), atol=1e-11)
