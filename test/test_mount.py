"""The frame tree, the mount read from it, and the camera's motion carried to the base."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fvo_ros.errors import InputError
from fvo_ros.frames import FrameTree
from fvo_ros.geometry import BODY_FROM_OPTICAL, adjoint, inverse, rigid, se3_exp, se3_log, so3_log
from fvo_ros.odometry.base_frame import BaseFrame, camera_speed, pose_from_angles
from fvo_ros.odometry.estimate import Estimate, State
from fvo_ros.odometry.mount import Mount, bare_mount, find_mount
from fvo_ros.preprocess import quarter_turn


def body(x=0.0, y=0.0, z=0.0, roll=0, pitch=0, yaw=0):
    return pose_from_angles([x, y, z, *np.radians([roll, pitch, yaw])])


def optical(**placing):
    return body(**placing) @ BODY_FROM_OPTICAL


def mounted(pose, frame="camera_optical_frame", **more):
    tree = FrameTree()
    tree.add("base_link", frame, pose)
    return find_mount(tree, "base_link", frame, **more)


def estimate(stamp, pose, twist=(0,) * 6, covariance=None, state=State.TRACKING):
    covariance = np.eye(6) if covariance is None else covariance
    return Estimate(stamp, pose, np.array(twist, float), covariance, covariance, state)


def test_angles_are_ros_roll_pitch_yaw():
    expected = rigid(Rotation.from_euler("xyz", [0.1, -0.7, 2.5]).as_matrix(), [1, 2, 3])
    np.testing.assert_allclose(pose_from_angles([1, 2, 3, 0.1, -0.7, 2.5]), expected, atol=1e-12)


def test_any_two_frames_of_a_random_tree_are_joined():
    random, tree, world = np.random.default_rng(0), FrameTree(), [np.eye(4)]
    for child in range(1, 30):
        parent, edge = random.integers(child), se3_exp(random.normal(size=6))
        tree.add(f"/f{parent}", f"f{child}", edge)
        world.append(world[parent] @ edge)
    for a, b in random.integers(30, size=(100, 2)):
        np.testing.assert_allclose(tree.lookup(f"f{a}", f"/f{b}"), inverse(world[a]) @ world[b], atol=1e-9)
    assert tree.lookup("f3", "elsewhere") is None and not tree.moves("f3", "f9")
    tree.add("f29", "f0", np.eye(4))
    assert tree.lookup("f3", "elsewhere") is None  # a loop ends


def test_a_joint_is_interpolated_and_survives_a_looping_bag():
    tree = FrameTree()
    for second in range(3):
        tree.add("base_link", "head", body(yaw=40 * second), 10.0 + second)
    for stamp, yaw in (9, 0), (10.25, 10), (11, 40), (50, 80), (None, 80):
        np.testing.assert_allclose(tree.lookup("base_link", "head", stamp), body(yaw=yaw), atol=1e-9)
    tree.add("base_link", "head", body(yaw=5), 10.0)
    np.testing.assert_allclose(tree.lookup("base_link", "head", 11), body(yaw=5))
    assert tree.moves("head", "base_link")


def test_a_missing_mount_is_named():
    with pytest.raises(InputError, match="no transform from base_link to camera"):
        find_mount(FrameTree(), "base_link", "camera")
    with pytest.raises(InputError, match="name no frame"):
        find_mount(FrameTree(), "base_link", "")


@pytest.mark.parametrize("prefix", ["", "robot2/", "left_"])
def test_height_comes_from_the_footprint_only(prefix):
    tree, base = FrameTree(), f"{prefix}base_link"
    tree.add(base, "camera", optical(z=0.3, pitch=20))
    assert find_mount(tree, base, "camera").height == 0
    tree.add(f"{prefix}base_footprint", base, body(z=0.1))
    assert find_mount(tree, base, "camera").height == pytest.approx(0.4)


@pytest.mark.parametrize("roll", [0, 90, 180, 270])
@pytest.mark.parametrize(("slant", "pitch"), [(0, 0), (25, 50), (-25, -15)])
def test_the_upright_turn_puts_the_sky_on_top(roll, slant, pitch):
    mount = mounted(optical(roll=roll + slant, pitch=pitch, yaw=70))
    across, down = np.meshgrid([-1, 0, 1], [-1, 0, 1])
    elevation = np.dstack([across, down, np.ones((3, 3))]) @ mount.base_from_camera[2, :3]
    upright = np.rot90(elevation, -quarter_turn(mount.rotation) // 90)
    assert upright[0, 1] > max(upright[1, 0], upright[1, 2], upright[2, 1])
    assert bare_mount(mount.rotation).rotation == mount.rotation == (roll + slant) % 360
    assert replace(mount, moves=True).rotation == roll
    assert mounted(optical(roll=roll, pitch=90)).rotation == 0


@pytest.mark.parametrize("pitch", [-20, 0, 15, 60])
def test_body_axes_are_corrected_or_refused(pitch):
    wrong, right = body(x=0.2, pitch=pitch, yaw=90), optical(x=0.2, pitch=pitch, yaw=90)
    guessed, told = mounted(wrong, "camera_link"), mounted(wrong, axes="body")
    np.testing.assert_allclose([guessed.base_from_camera, told.base_from_camera], [right, right])
    assert "body axes" in guessed.warning and not told.warning and not mounted(right, "camera").warning
    with pytest.raises(InputError, match="set camera_axes"):
        mounted(wrong)
    np.testing.assert_allclose(mounted(wrong, axes="optical").base_from_camera, wrong)


def test_images_in_the_base_frame_itself_look_along_its_x():
    mount = find_mount(FrameTree(), "base_link", "base_link")
    assert mount.warning and (mount.base_from_camera == BODY_FROM_OPTICAL).all()


def test_forward_is_x_and_a_left_turn_is_positive_yaw():
    base = BaseFrame()
    base.update(estimate(0, np.eye(4)), bare_mount())
    ahead = base.update(estimate(1, se3_exp(np.array([0, 0, 2.0, 0, 0, 0])), [0, 0, 2, 0, -0.5, 0]), bare_mount())
    np.testing.assert_allclose(ahead.pose, body(x=2), atol=1e-12)
    np.testing.assert_allclose(ahead.twist, [2, 0, 0, 0, 0, 0.5])


@pytest.mark.parametrize("pan", [0, 30])
def test_the_base_is_recovered_through_any_mount_even_a_panning_one(pan):
    random = np.random.default_rng(1)
    start, rate, fixed = se3_exp(random.normal(size=6)), random.normal(size=6), se3_exp(random.normal(size=6))

    def mount(t):
        return body(z=0.4, yaw=pan * t) @ fixed

    def camera(t):
        return inverse(mount(0)) @ se3_exp(rate * t) @ mount(t)

    base = BaseFrame(start)
    for t in np.arange(50) / 30:
        seen = estimate(t, camera(t), se3_log(inverse(camera(t - 1e-6)) @ camera(t)) * 1e6)
        result = base.update(seen, Mount(mount(t), moves=bool(pan)))
        np.testing.assert_allclose(result.pose, start @ se3_exp(rate * t), atol=1e-9)
    np.testing.assert_allclose(result.twist, rate, atol=1e-4)
    assert camera_speed(fixed, rate) == pytest.approx(np.linalg.norm((adjoint(inverse(fixed)) @ rate)[:3]))


def test_neither_a_corrected_mount_nor_a_joint_while_lost_moves_the_base():
    base = BaseFrame()
    base.update(estimate(0, np.eye(4)), Mount(optical(x=0.1)))
    np.testing.assert_allclose(base.update(estimate(1, np.eye(4)), Mount(optical(x=0.5), moves=True)).pose, np.eye(4))
    held = base.update(estimate(2, np.eye(4), state=State.LOST), Mount(optical(yaw=40), moves=True))
    assert (held.pose == np.eye(4)).all() and not held.twist.any()


def test_the_covariance_is_that_of_sampled_base_poses():
    random = np.random.default_rng(2)
    root, mount = random.normal(size=(6, 6)) * 1e-3, Mount(optical(x=0.5, z=1, yaw=90, pitch=10))
    camera, start = se3_exp(random.normal(size=6)), body(x=3, yaw=50)
    base = BaseFrame(start)
    base.update(estimate(0, np.eye(4)), mount)
    result = base.update(estimate(1, camera, covariance=root @ root.T), mount)
    noise = random.normal(size=(40_000, 6)) @ root.T
    sampled = start @ mount.base_from_camera @ camera @ se3_exp(noise) @ inverse(mount.base_from_camera)
    fixed_axes = np.hstack([sampled[:, :3, 3], so3_log(sampled[:, :3, :3] @ result.pose[:3, :3].T)])
    for samples, stated in (fixed_axes, result.pose_covariance), (se3_log(inverse(result.pose) @ sampled), result[3]):
        np.testing.assert_allclose(np.cov(samples.T), stated, atol=0.03 * stated.max())


def test_planar_mode_keeps_the_whole_distance_when_pitch_drifts():
    base, mount, pose = BaseFrame(planar=True), bare_mount(), np.eye(4)
    for step in range(101):
        result = base.update(estimate(step, pose, [0, 0.1, 1, 0.01, 0, 0]), mount)
        pose = pose @ rigid(Rotation.from_rotvec([0.01, 0, 0]).as_matrix(), [0, 0.01, 0.1])
    np.testing.assert_allclose(result.pose, body(x=10), atol=1e-9)
    np.testing.assert_allclose(result.twist, [1, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(np.diag(result.pose_covariance), [1, 1, 1e-6, 1e-6, 1e-6, 1])
