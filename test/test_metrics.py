import copy

import numpy as np
import pytest
from evo.core import metrics as evo_metrics
from evo.core.trajectory import PoseTrajectory3D
from support_bench import random_walk

from fvo_ros import metrics
from fvo_ros.bench.scores import Matched, accuracy
from fvo_ros.errors import InputError
from fvo_ros.geometry import BODY_FROM_OPTICAL, rigid, se3_exp
from fvo_ros.io.trajectories import Trajectory

UP = np.array([0, -1.0, 0])
RELATION = evo_metrics.PoseRelation


def drifting_pair(seed, count=150):
    truth = se3_exp(np.random.default_rng(seed).normal(size=6)) @ random_walk(seed, count)
    estimate = random_walk(seed, count, step=0.06) @ random_walk(seed + 100, count, step=0.004, turn=0.004)
    return estimate, truth


def in_evo(*trajectories):
    return [PoseTrajectory3D(poses_se3=list(poses), timestamps=np.arange(len(poses)) / 10) for poses in trajectories]


def evo_rmse(metric, truth, estimate):
    metric.process_data((truth, estimate))
    return metric.get_statistic(evo_metrics.StatisticsType.rmse)


def steady(twist, count=200, fps=10):
    stamps = np.arange(count) / fps
    return Trajectory(stamps, se3_exp(np.outer(stamps, twist)))


@pytest.mark.parametrize("seed", range(5))
def test_every_figure_that_evo_has_equals_evos(seed):
    estimate, truth = drifting_pair(seed)
    stamps = np.arange(len(truth)) / 10
    ours = accuracy(Matched.of(Trajectory(stamps, estimate), Trajectory(stamps, truth)), UP)
    theirs, reference = in_evo(estimate, truth)
    unaligned, se3, sim3 = (copy.deepcopy(theirs) for _ in range(3))
    unaligned.align_origin(reference)
    se3.align(reference)
    scale = sim3.align(reference, correct_scale=True)[2]
    for key, aligned in (("ate", unaligned), ("ate_se3", se3), ("ate_sim3", sim3)):
        assert ours[key] == pytest.approx(evo_rmse(evo_metrics.APE(), reference, aligned), rel=1e-9)
    assert ours["scale_error"] == pytest.approx(100 * (1 / scale - 1), rel=1e-9)
    assert ours["path"] == pytest.approx(reference.path_length)
    for key, relation in (("rpe", RELATION.translation_part), ("rpe_rotation", RELATION.rotation_angle_deg)):
        metric = evo_metrics.RPE(relation, delta=10, all_pairs=True)
        assert ours[key] == pytest.approx(evo_rmse(metric, reference, theirs), rel=1e-9)


def test_a_mirror_image_is_not_aligned_away():
    truth = random_walk(1, 100, turn=0.3)
    mirrored = rigid(truth[:, :3, :3], truth[:, :3, 3] * [1, 1, -1])
    assert metrics.ate(mirrored, truth, "sim3") > 0.01


def test_kitti_drift_of_a_known_scale_and_turn():
    truth = steady([0, 0, 10, 0, 0, 0], 2000, fps=100).poses  # 0.1 m steps, so stretches overshoot little
    assert metrics.kitti_drift(steady([0, 0, 10.3, 0, 0, 0], 2000, fps=100).poses, truth) == pytest.approx(
        (3, 0), abs=0.01
    )
    turning = steady([0, 0, 10, 0, np.radians(0.2), 0], 2000, fps=100).poses
    assert metrics.kitti_drift(turning, truth)[1] == pytest.approx(2, abs=0.01)
    assert metrics.kitti_drift(truth[:900], truth[:900]) is None


def test_speed_and_yaw_rate_errors_have_the_right_sign():
    figures = accuracy(Matched.of(steady([0, 0, 1.1, 0, -0.12, 0]), steady([0, 0, 1, 0, -0.1, 0])), UP)
    assert (figures["speed_error"], figures["speed_bias"]) == pytest.approx((0.1, 0.1))
    assert figures["yaw_rate_bias"] == pytest.approx(np.degrees(0.02))  # turning too far to the left


def test_the_fitted_scale_leaves_out_the_time_lost():
    truth, estimate, lost = steady([0, 0, 1, 0, 0, 0]), steady([0, 0, 1.25, 0, 0, 0]), np.zeros(200, bool)
    lost[50:90] = True
    held = Trajectory(estimate.stamps, estimate.poses[np.cumsum(~lost) - 1])
    assert Matched.of(held, truth).scale_factor(lost) == pytest.approx(0.8)
    assert Matched.of(held, truth).scale_factor(np.ones(200, bool)) is None


def test_the_largest_jump_is_found_and_a_hole_in_the_truth_is_none():
    truth, estimate = steady([0, 0, 1, 0, 0, 0]), steady([0, 0, 1, 0, 0, 0])
    estimate.poses[50:, 0, 3] += 0.25
    estimate.poses[120:, 0, 3] += 3
    seen = np.r_[:110, 130:200]
    figures = accuracy(Matched.of(estimate, Trajectory(truth.stamps[seen], truth.poses[seen])), UP)
    assert (figures["jump"], figures["matched"]) == pytest.approx((0.25, 180))


@pytest.mark.filterwarnings("error")
def test_a_parked_robot_has_an_error_but_no_scale():
    parked, creeping = steady(np.zeros(6)), steady([0, 0, 0.01, 0, 0, 0])
    for estimate, truth in ((parked, parked), (creeping, parked), (parked, creeping)):
        figures = accuracy(Matched.of(estimate, truth), UP)
        assert np.isfinite(list(figures.values())).all()
        assert "scale_error" not in figures


@pytest.mark.filterwarnings("error")
def test_a_bag_that_repeats_a_stretch_of_time_is_scored():
    truth = steady([0, 0, 1, 0, 0, 0])
    again = np.r_[:100, 99:200]
    figures = accuracy(Matched.of(Trajectory(truth.stamps[again], truth.poses[again]), truth), UP)
    assert (figures["ate"], figures["speed_error"]) == pytest.approx((0, 0), abs=1e-9)


def test_ground_truth_with_other_axes_is_noticed():
    stamps, poses = np.arange(150) / 10, random_walk(3, 150)
    estimate = Trajectory(stamps, poses)
    assert not Matched.of(estimate, estimate).axes_differ()
    assert Matched.of(estimate, estimate.of(BODY_FROM_OPTICAL.T)).axes_differ()


def test_other_clocks_are_named():
    truth = steady([0, 0, 1, 0, 0, 0])
    with pytest.raises(InputError, match=r"cover 1000\.000 to .* truth 0\.000 to 19\.900"):
        Matched.of(Trajectory(truth.stamps + 1000, truth.poses), truth)
