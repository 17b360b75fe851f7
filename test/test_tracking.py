"""Poses, twists and scale, by the real model on a rendered drive."""

import cv2
import numpy as np
import pytest
from support_odometry import drive, follow, miss, odometry_for

from fvo_ros import Camera, State, VisualOdometry
from fvo_ros.geometry import rigid, so3_exp
from fvo_ros.metrics import distances, twists
from fvo_ros.odometry.ring import Ring


def test_poses_start_with_the_second_frame_and_follow_the_truth():
    d = drive()
    odometry = odometry_for(d)
    estimates, final = follow(odometry, d.images, d.stamps)
    assert [e.state for e in estimates] == [State.STARTING] + [State.TRACKING] * (len(final) - 1)
    assert np.array_equal(final[0], np.eye(4))
    assert miss(estimates[1].pose, d.poses[1]) < 0.3
    assert miss(estimates[-1].pose, d.poses[-1]) < 0.03
    assert np.median(np.abs([e.twist for e in estimates[1:]] - twists(d.stamps, d.poses)), 0).max() < 0.02
    assert odometry.status().scale_source == "camera height"
    assert odometry.status().warnings == ()


@pytest.mark.parametrize("window_step", [1, 3])
def test_twist_uses_the_real_interval_when_frames_are_missing(window_step):
    d, kept = drive(), np.arange(75) % 3 != 2
    estimates, _ = follow(odometry_for(d, window_step=window_step), d.images[kept], d.stamps[kept])
    speeds = np.array([e.twist[2] for e in estimates[1:]]) / twists(d.stamps[kept], d.poses[kept])[:, 2]
    assert np.abs(speeds[8:] - 1).max() < 0.1


def test_frames_between_keys_do_not_swing_when_the_robot_creeps_or_reverses():
    d = drive(seed=20, speed=0.1, fps=30, seconds=12, width=128, height=96)
    frames = np.r_[0:60, 58:30:-1]
    estimates, _ = follow(odometry_for(d), d.images[frames], d.stamps)
    assert np.abs(np.array([e.pose for e in estimates]) - d.poses[frames])[:, :3, 3].max() < 0.03
    assert max(np.linalg.norm(e.twist[:3]) for e in estimates) < 0.6


@pytest.mark.parametrize("height", [0.02, 30.0])
def test_a_height_far_outside_the_trained_range_gives_the_right_scale(height):
    d = drive()
    _, final = follow(odometry_for(d, camera_height=height), d.images, d.stamps)
    assert distances(final)[-1] / distances(d.poses)[-1] == pytest.approx(height / d.height, rel=0.06)


def test_the_scale_setting_multiplies_the_guess_and_narrows_the_covariance():
    d = drive()
    guess, told = (odometry_for(d, camera_height=0, scale=scale) for scale in (0, 2))
    a, b = (follow(odometry, d.images[:20], d.stamps)[0][-1] for odometry in (guess, told))
    assert np.allclose(b.pose[:3, 3], 2 * a.pose[:3, 3])
    assert b.twist_covariance[2, 2] < 0.5 * 2**2 * a.twist_covariance[2, 2]
    assert (guess.status().scale_source, told.status().scale_source) == ("model's guess", "scale setting")


def test_wheels_give_the_scale_though_they_slip():
    d = drive()
    odometry, speeds = odometry_for(d, camera_height=0), 3 * np.diff(distances(d.poses)) * 15
    speeds[45:57] *= 2.5
    odometry.add_wheel_speed(d.stamps[0], speeds[0])
    for stamp, speed in zip(d.stamps[1:], speeds):
        odometry.add_wheel_speed(stamp, speed)
    _, final = follow(odometry, d.images, d.stamps)
    assert distances(final)[-1] / distances(d.poses)[-1] == pytest.approx(3, rel=0.05)
    assert odometry.status().scale_source == "wheel odometry"


@pytest.mark.parametrize("by_mount", [True, False])
def test_a_camera_on_its_side_gives_the_same_motion_in_its_own_axes(by_mount):
    d = drive()
    c = d.camera
    odometry = VisualOdometry(Camera(c.height, c.width, c.fy, c.fx, c.cy, c.cx), image_rotation=-1 if by_mount else 90)
    odometry.set_mount(d.height, 90 if by_mount else 180)
    estimates, _ = follow(odometry, np.rot90(d.images, axes=(1, 2)), d.stamps)
    turn = rigid(so3_exp(np.radians([0, 0, 90])), 0)
    assert miss(turn @ estimates[-1].pose @ turn.T, d.poses[-1]) < 0.03


@pytest.mark.parametrize("roll", [30, -20])
def test_a_rolled_camera_keeps_its_scale(roll):
    d = drive(mount_roll=roll)
    odometry = odometry_for(d)
    odometry.set_mount(rotation=roll % 360)
    _, final = follow(odometry, d.images, d.stamps)
    assert miss(final[-1], d.poses[-1]) < 0.05  # over 0.2 if the images are not levelled


def test_a_change_of_resolution_loses_no_frame():
    d = drive()
    images = [
        *d.images[:30],
        *(cv2.resize(image, (512, 384), interpolation=cv2.INTER_CUBIC) for image in d.images[30:]),
    ]
    estimates, final = follow(odometry_for(d), images, d.stamps)
    assert {e.state for e in estimates[1:]} == {State.TRACKING}
    assert miss(final[-1], d.poses[-1]) < 0.03


@pytest.mark.parametrize("given", [None, 1.4, 0.7])
def test_a_missing_or_wrong_calibration_is_replaced_by_an_estimate(given):
    d = drive(kind="room", fov=90, seconds=8)
    c = d.camera
    odometry = VisualOdometry(given and Camera(c.width, c.height, given * c.fx, given * c.fy, c.cx, c.cy))
    follow(odometry, d.images, d.stamps)
    status = odometry.status()
    assert status.focal_length == pytest.approx(c.fx, rel=0.1)
    assert status.focal_source in ("estimating", "estimated")
    assert any("calibration" in warning for warning in status.warnings) == bool(given)


def test_the_view_has_points_on_the_floor():
    d = drive()
    odometry = odometry_for(d)
    assert odometry.view() is None
    for image, stamp in zip(d.images[:30], d.stamps):
        odometry.track(image, stamp)
    view = odometry.view()
    assert view.image.shape == (672, 672, 3) and (view.image[..., 1] > view.image[..., 0]).any()
    low = view.points[view.points[:, 1] > 0.35 * view.points[:, 2]]
    assert np.median(low[:, 1]) == pytest.approx(d.height, rel=0.1)


def test_a_reset_repeats_the_run_exactly():
    d = drive()
    odometry = odometry_for(d)
    first = follow(odometry, d.images[:20], d.stamps)[1]
    odometry.reset()
    assert np.array_equal(first, follow(odometry, d.images[:20], d.stamps)[1])


def test_catching_up_between_frames_takes_the_decoder_out_of_track_and_changes_no_pose(monkeypatch):
    d, decodes, decode = drive(), [], Ring.decode
    wanted, final = follow(odometry_for(d), d.images[:50], d.stamps)
    monkeypatch.setattr(Ring, "decode", lambda ring: decodes.append(phase) or decode(ring))
    odometry, poses = odometry_for(d), []
    for number, estimate in enumerate(wanted):
        phase = "track" if number > 15 else "start"
        got = odometry.track(d.images[number], estimate.stamp)
        assert np.array_equal(got.pose, estimate.pose) and np.array_equal(got.twist, estimate.twist)
        poses += got.final
        phase = "catch_up"
        odometry.catch_up()
        odometry.catch_up()
    assert np.array_equal([pose for _, pose in poses + odometry.finish()], final)
    assert decodes.count("catch_up") > 8 and decodes.count("track") <= 2


@pytest.mark.parametrize(
    ("width", "height", "degrees", "words"),
    [(256, 192, 70, ""), (256, 192, 30, "35 degrees"), (96, 256, 30, "taller"), (320, 40, 70, "four times")],
)
def test_a_view_of_a_shape_that_the_model_has_not_seen_is_named(width, height, degrees, words):
    odometry = VisualOdometry(Camera.from_field_of_view(width, height, degrees))
    odometry.track(cv2.resize(drive().images[0], (width, height)), 0)
    assert [words in warning for warning in odometry.status().warnings] == [True] * bool(words)
