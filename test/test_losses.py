import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from fvo_ros.geometry import procrustes
from fvo_ros.model.spec import WindowEstimate
from fvo_ros.training.losses import angle_between, flow_terms, nearest_rotation, pose_terms
from fvo_ros.training.optimiser import orthogonalised, schedule
from fvo_ros.training.recipe import Recipe


def rotations(count, seed):
    return torch.tensor(Rotation.from_quat(np.random.default_rng(seed).normal(size=(count, 4))).as_matrix())


def test_the_angle_is_geodesic():
    a, b = rotations(50, 0), rotations(50, 1)
    assert angle_between(a, b).numpy() == pytest.approx(Rotation.from_matrix(a.mT @ b).magnitude())
    tiny = torch.tensor(Rotation.from_rotvec([0, 1e-4, 0]).as_matrix()).float()
    assert angle_between(torch.eye(3), tiny) == pytest.approx(1e-4, rel=1e-3)


@pytest.mark.parametrize("noise", [0, 0.3, 3])
def test_the_projection_is_procrustes_with_its_true_gradient(noise):
    matrix = rotations(12, 2) + noise * torch.tensor(np.random.default_rng(3).normal(size=(12, 3, 3)))
    assert nearest_rotation(matrix).numpy() == pytest.approx(procrustes(matrix.numpy()))
    assert torch.autograd.gradcheck(nearest_rotation, matrix.requires_grad_(), atol=1e-3)


def test_the_loss_is_the_published_form():
    turn = torch.tensor(Rotation.from_rotvec([0, 0, 0.2]).as_matrix())
    c_rotation, c_translation = torch.tensor([-1.0, 0.5]).double()
    estimate = WindowEstimate(turn, torch.tensor([1.0, -2, 0.5]), c_rotation.exp(), c_translation.exp())
    loss = pose_terms(estimate, torch.eye(3).double(), torch.zeros(3))["loss"]
    assert loss == pytest.approx(0.2 * np.exp(1) - 1 + 3.5 * np.exp(-0.5) + 0.5, abs=1e-3)


def test_the_flow_loss_wants_a_sigma_near_the_error():
    def loss(sigma):
        stage = torch.tensor([0.5, 0.5, np.log(sigma), np.log(sigma), 0]).view(1, 5, 1, 1).expand(1, 5, 28, 28)
        return flow_terms([stage], torch.zeros(1, 2, 56, 56))["loss"]

    assert loss(0.5) < min(loss(0.25), loss(1))


@pytest.mark.parametrize("shape", [(24, 60), (60, 24)])
def test_muon_levels_the_singular_values(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 10, shape[1])
    values = torch.linalg.svdvals(orthogonalised(matrices))
    assert values.min() > 0.6 and values.max() < 1.25


def test_the_schedule_rises_holds_and_falls():
    recipe = Recipe(steps=100, warmup=10)
    assert [schedule(step, recipe) for step in (0, 9, 40, 70, 99)] == pytest.approx([0.1, 1, 1, 0.5, 1 / 60])
