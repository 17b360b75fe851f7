"""Bad stamps, bad frames and standing still, by the real model on a rendered drive."""

import pickle

import cv2
import numpy as np
import pytest
from support_odometry import drive, follow, miss, noisy, odometry_for

from fvo_ros import State
from fvo_ros.geometry import inverse, so3_exp
from fvo_ros.metrics import angles, lengths, motions
from fvo_ros.odometry.doubt import flaw
from fvo_ros.odometry.ring import Ring

STEP = 0.6 / 15  # metres a frame


def largest_step(estimates):
    return lengths(motions(np.array([e.pose for e in estimates]))).max()


@pytest.mark.parametrize("stray", [1.1, 1.05, 0.0, -50.0, float("nan"), float("inf")])
def test_a_stamp_that_does_not_advance_is_dropped_and_counted(stray):
    d = drive()
    odometry = odometry_for(d)
    estimates, _ = follow(odometry, d.images, [1.0, 1.1, stray, stray, 1.2])
    assert [e.dropped for e in estimates] == [False, False, True, True, False]
    assert estimates[-1].state == State.TRACKING
    assert (odometry.status().dropped, odometry.status().restarts) == (2, 0)


@pytest.mark.parametrize("jump", [2.0, -2.0])
def test_a_gap_or_a_looping_bag_restarts_once_and_keeps_the_pose(jump):
    d = drive()
    odometry, frames = odometry_for(d), np.r_[20:50, 0:20]
    estimates, _ = follow(odometry, d.images[frames], d.stamps[:50] + np.repeat([0, jump], [30, 20]))
    assert odometry.status().restarts == 1
    assert {e.state for e in estimates[33:]} == {State.TRACKING}
    assert largest_step(estimates) < 1.5 * STEP


@pytest.mark.parametrize("fault", ["black", "white", "noise", "frozen", "covered"])
def test_a_blind_camera_holds_its_pose_and_resumes_without_a_jump(fault):
    d = drive()
    images = d.images.copy()
    images[25:45] = {
        "black": 0,
        "white": 255,
        "noise": np.random.default_rng(0).integers(0, 256, images[25:45].shape),
        "frozen": images[24],
        "covered": noisy(np.repeat(images[70:71, ::-1], 20, 0)),
    }[fault]
    estimates, _ = follow(odometry_for(d), images, d.stamps)
    for estimate in estimates[29:45]:
        assert estimate.state == State.LOST and estimate.reason
        assert np.allclose(estimate.pose, estimates[29].pose) and not estimate.twist.any()
        assert np.diag(estimate.twist_covariance).min() >= 1e3
    assert {e.state for e in estimates[47:]} == {State.TRACKING}
    assert largest_step(estimates) < 1.5 * STEP
    assert miss(inverse(estimates[50].pose) @ estimates[-1].pose, inverse(d.poses[50]) @ d.poses[-1]) < 0.06
    assert np.trace(estimates[47].pose_covariance[:3, :3]) > (10 * STEP) ** 2


@pytest.mark.parametrize("fault", ["black", "gap"])
@pytest.mark.parametrize("last", [20, 21, 22])
def test_the_held_pose_is_the_last_that_went_out(fault, last):
    d = drive()
    images, stamps = d.images[: last + 2].copy(), d.stamps[: last + 2].copy()
    images[-1] *= fault != "black"
    stamps[-1] += 5 * (fault == "gap")
    *_, before, held = follow(odometry_for(d), images, stamps)[0]
    assert held.state != State.TRACKING and np.allclose(held.pose, before.pose, rtol=0, atol=1e-12)


def test_one_black_frame_or_doubled_frames_lose_no_distance():
    d = drive()
    images = d.images[np.arange(75) // 2 * 2]
    images[40] = 0
    images[41] = d.images[41]
    estimates, final = follow(odometry_for(d), images, d.stamps)
    assert [i for i, e in enumerate(estimates) if e.state == State.LOST] == [40]
    assert miss(final[-1], d.poses[-1]) < 0.04


def test_one_pair_that_cannot_be_matched_is_bridged_at_the_last_speed():
    d = drive()
    frames = np.r_[0:20, 55:75]
    images = d.images[frames]
    images[20:] = 255 - images[20:]
    estimates, final = follow(odometry_for(d), images, d.stamps)
    assert [i for i, e in enumerate(estimates) if e.state == State.LOST] == [20]
    assert np.allclose(final[20], final[19])
    assert lengths(inverse(final[19]) @ final[21]) == pytest.approx(2 * lengths(motions(final))[18], rel=0.3)


def test_weights_that_overflow_give_a_loss_and_no_nan(tmp_path):
    from fvo_ros.model.files import find_model, save_model

    network, d = find_model("small").load(), drive()
    network.decoder.out.bias.data[6] = 200
    save_model(network, tmp_path / "wild.safetensors", "for a test")
    estimates, _ = follow(odometry_for(d, model=tmp_path / "wild.safetensors", engine="torch"), d.images[:8], d.stamps)
    assert any(e.state == State.LOST and "not finite" in e.reason for e in estimates)


def test_a_window_that_fails_after_its_pose_went_out_loses_no_frame(monkeypatch):
    d, decode = drive(), Ring.decode
    odometry = odometry_for(d)

    def images():
        yield from d.images[:30]
        with monkeypatch.context() as patch:
            patch.setattr(Ring, "decode", lambda ring: [w._replace(rotation=w.rotation * np.nan) for w in decode(ring)])
            yield from d.images[30:34]
        yield from d.images[34:]

    estimates, _ = follow(odometry, images(), d.stamps)
    assert estimates[-1].state == State.TRACKING and miss(estimates[-1].pose, d.poses[-1]) < 0.08


@pytest.mark.parametrize(("quality", "colour"), [(5, False), (5, True), (60, False), (100, True)])
def test_heavy_compression_is_named_and_widens_the_covariance(quality, colour):
    d = drive()
    files = (cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for image in d.images[:15])
    got = follow(odometry_for(d), [cv2.imdecode(file, int(colour)) for file in files], d.stamps)[0][-1]
    clean = follow(odometry_for(d), d.images[:15], d.stamps)[0][-1]
    assert ("JPEG" in got.reason) == (quality == 5)
    assert (np.trace(got.twist_covariance) > 10 * np.trace(clean.twist_covariance)) == (quality == 5)


@pytest.mark.parametrize("times", [2, 4])
def test_repeated_pixels_are_not_taken_for_compression(times):
    assert not any(flaw(image.repeat(times, 0).repeat(times, 1)) for image in drive().images)


@pytest.mark.parametrize(("setting", "moving"), [("auto", 0), ("still", 10)])
def test_a_robot_parked_in_a_noise_free_simulator_is_not_lost(setting, moving):
    d = drive()
    estimates, _ = follow(odometry_for(d, identical_frames=setting), d.images[np.minimum(range(40), moving)], d.stamps)
    assert {e.state for e in estimates[moving + 10 :]} == {State.STILL}


def test_a_real_camera_that_freezes_while_parked_is_lost():
    d = drive()
    images = noisy(np.repeat(d.images[:1], 20, 0))[np.minimum(range(30), 19)]
    estimates, _ = follow(odometry_for(d), images, d.stamps)
    assert (estimates[19].state, estimates[-1].state) == (State.STILL, State.LOST)


def test_a_pan_of_half_a_degree_a_second_registers():
    d = drive()
    stamps, big = np.arange(120) / 30, d.camera.resized(1024, 768).matrix
    picture = cv2.resize(d.images[0], (1024, 768), interpolation=cv2.INTER_CUBIC)
    warps = big @ so3_exp(np.outer(np.radians(-0.5 * stamps), [0, 1, 0])) @ np.linalg.inv(big)
    images = [cv2.warpPerspective(picture, warp, (1024, 768), borderMode=cv2.BORDER_REFLECT) for warp in warps]
    _, final = follow(odometry_for(d), noisy(np.array(images)), stamps)
    assert np.degrees(angles(final[-1])) == pytest.approx(0.5 * stamps[-1], rel=0.1)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_mix_of_faults_breaks_nothing_and_leaves_nothing_behind(seed):
    d, random = drive(), np.random.default_rng(seed)
    images = d.images[np.cumsum(random.choice([1, 0, -1, 30], 200, p=[0.8, 0.1, 0.05, 0.05])) % 75]
    images[random.random(200) < 0.05] = 0
    stamps = np.cumsum(random.choice([1 / 15, 0, 1e-6, -0.1, -5, 5], 200, p=[0.85, 0.03, 0.03, 0.03, 0.03, 0.03]))
    odometry = odometry_for(d)
    estimates, _ = follow(odometry, images, stamps)
    assert largest_step(estimates) < 1.5
    assert len(pickle.dumps([odometry._reckoning.trajectory, odometry._reckoning.scale])) < 20_000
    _, final = follow(odometry, d.images, d.stamps)
    assert miss(inverse(final[0]) @ final[-1], d.poses[-1]) < 0.04
