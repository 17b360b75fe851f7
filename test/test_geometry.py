import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from fvo_ros import geometry as g

RANDOM = Rotation.random(200, 0)
TWISTS = np.random.default_rng(0).normal(size=(50, 6)) * np.logspace(-9, -0.2, 50)[:, None]


def test_rotations_agree_with_scipy():
    assert np.allclose(g.so3_exp(RANDOM.as_rotvec()), RANDOM.as_matrix())
    assert np.allclose(g.from_quaternion(3 * RANDOM.as_quat()), RANDOM.as_matrix())
    for rotation in RANDOM:
        assert np.allclose(g.so3_log(rotation.as_matrix()), rotation.as_rotvec())
        assert np.allclose(g.to_quaternion(rotation.as_matrix()), rotation.as_quat(canonical=True))


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-6, np.pi - 1e-7, np.pi])
def test_logarithm_at_no_turn_and_half_a_turn(angle):
    rotation = g.so3_exp(angle * np.array([2, -1, 2]) / 3)
    assert np.linalg.norm(g.so3_log(rotation)) == pytest.approx(angle, rel=1e-6, abs=1e-20)
    assert np.allclose(g.so3_exp(g.so3_log(rotation)), rotation)


def test_rigid_exponential_is_the_matrix_exponential():
    generators = g.rigid(g.skew(TWISTS[:, 3:]), TWISTS[:, :3]) - np.diag([0, 0, 0, 1])
    assert np.allclose(g.se3_exp(TWISTS), expm(generators), atol=1e-12)
    assert np.allclose(g.se3_log(g.se3_exp(TWISTS)), TWISTS, atol=1e-12)


def test_adjoint_moves_a_twist_between_frames():
    frame = g.rigid(RANDOM[0].as_matrix(), [1, -2, 3])
    assert np.allclose(g.se3_exp(TWISTS @ g.adjoint(frame).T), frame @ g.se3_exp(TWISTS) @ np.linalg.inv(frame))


def test_procrustes_gives_the_nearest_rotation_even_to_a_reflection():
    for matrix in np.random.default_rng(1).normal(size=(20, 3, 3)):
        assert np.allclose(g.procrustes(matrix), Rotation.align_vectors(matrix.T, np.eye(3))[0].as_matrix())


def test_frechet_mean_about_one_axis_is_the_weighted_angle():
    rotations = g.so3_exp(np.outer([0.1, 0.5, 1.7], [0, 1, 0]))
    mean = g.frechet_mean(rotations, np.array([0.5, 0.25, 0.25]), np.eye(3))
    assert np.allclose(g.so3_log(mean), [0, 0.6, 0])
