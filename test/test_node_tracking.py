"""The node's poses, twists and TF, against ground truth."""

import numpy as np
import pytest
from support_node import OPTICAL, START, drive, poses, rendered, running_robot, stamp_of, twist

from fvo_ros.geometry import BODY_FROM_OPTICAL, inverse, so3_log
from fvo_ros.io import compose
from fvo_ros.io.messages import to_matrix
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import angles, ate, distances, lengths, twists
from fvo_ros.odometry.base_frame import pose_from_angles

pytestmark = pytest.mark.ros
GROUND = ("base_link", "base_footprint", np.eye(4))


@pytest.fixture
def robot(tmp_path):
    with running_robot(tmp_path) as robot:
        yield robot


def test_real_footage_is_tracked_on_odometry_and_tf(robot, footage):
    recording = open_recording(footage / "tum_fr1_desk")
    mount = pose_from_angles([0.3, -0.1, 0.4, 0, 0.2, 1.0]) @ BODY_FROM_OPTICAL
    robot.fix(("base_link", OPTICAL, mount))
    node = robot.ready(robot.start(), recording.camera)
    stamps, odometry = zip(*((stamp, robot.show(node, image, stamp)) for stamp, image in recording.frames()))
    robot.until(lambda: len(robot.transforms()) == len(stamps) == 613, "a transform for every frame")

    sent = robot.transforms()
    assert [stamp_of(t) for t in sent] == [stamp_of(m) for m in odometry]
    assert {(m.header.frame_id, m.child_frame_id) for m in (*sent, *odometry)} == {("odom", "base_link")}
    truth, found = recording.ground_truth().at(np.array(stamps))
    for base in poses(odometry), np.array([to_matrix(t.transform) for t in sent]):
        np.testing.assert_allclose(base[0], np.eye(4), atol=1e-12)
        camera = (base @ mount)[found]
        assert ate(camera, truth[found], "none") < 0.19
        assert ate(camera, truth[found], "sim3") < 0.125
    node.diagnoses(received=613, processed=613, dropped=0, state="tracking", focal_source="calibration")


def test_a_drive_from_late_mount_to_exit(robot):
    from nav_msgs.msg import Path
    from sensor_msgs.msg import Image, PointCloud2

    clip = drive()
    start = [1.0, 2.0, 0.0, 0.0, 0.0, np.pi / 2]
    node = robot.ready(robot.start(initial_pose=start, path_max_size=20), clip.camera)
    paths, views = robot.listen(Path, "/fvo/path"), robot.listen(Image, "/fvo/debug/image")
    clouds = robot.listen(PointCloud2, "/fvo/debug/points")

    # A missing mount is named, and never taken as identity.
    robot.publish("/camera/image_raw", compose.image(START - 1, OPTICAL, clip.images[0]))
    node.says(f"no transform from base_link to {OPTICAL}")
    assert node.diagnoses(dropped_unusable=1, processed=0)["state"] == "starting"
    assert not robot.transforms() and not any(twist(m).any() for m in node.odometry)

    robot.fix(("base_link", OPTICAL, clip.mount), GROUND)
    odometry = robot.play(robot.ready(node), clip)
    expected = pose_from_angles(start) @ clip.truth
    assert lengths(inverse(expected) @ poses(odometry)).max() < 0.1 * distances(clip.truth)[-1]
    assert angles(inverse(expected) @ poses(odometry)).max() < np.radians(3)
    # Heading along odom's y, the twist is still along the base's x.
    speeds, true_speeds = np.array([twist(m) for m in odometry[1:]]), twists(clip.stamps, clip.truth)
    assert true_speeds[:, 0].mean() > 0.3
    np.testing.assert_allclose(speeds.mean(0), true_speeds.mean(0), atol=0.06)
    for message in odometry:
        for covariance in message.pose.covariance.reshape(6, 6), message.twist.covariance.reshape(6, 6):
            assert (covariance == covariance.T).all() and np.linalg.eigvalsh(covariance).min() > 0
    node.is_lost(False)
    status = node.diagnoses(state="tracking", scale_source="camera height", processed=len(odometry))
    assert status["level"] == b"\0" and status["engine"] and float(status["latency_ms"]) >= float(status["core_ms"]) > 0

    robot.until(lambda: paths and paths[-1].poses and stamp_of(paths[-1]) >= stamp_of(odometry[-3]), "the path")
    assert len(paths[-1].poses) == 20 and paths[-1].poses[-1].pose in [m.pose.pose for m in odometry[-3:]]
    view, cloud = views[-1], clouds[-1]
    assert view.encoding == "rgb8" and len(view.data) == view.height * view.step and np.std(view.data) > 10
    assert [(field.name, field.offset, field.datatype) for field in cloud.fields] == [
        ("x", 0, 7),
        ("y", 4, 7),
        ("z", 8, 7),
    ]
    points = np.frombuffer(cloud.data, "<f4").reshape(cloud.width, 3)
    assert cloud.header.frame_id == "base_link" and len(points) > 20
    assert 0.5 < np.median(points[:, 0]) < 15 and np.percentile(points[:, 2], 20) > -0.2  # ahead, above the floor

    # Paused, it holds; resumed elsewhere, it goes on from there; reset, it starts over.
    node.call("pause_odom")
    robot.publish("/camera/image_raw", compose.image(START + 7, OPTICAL, clip.images[0]))
    node.diagnoses(state="lost", reason="paused", received=len(odometry) + 2)
    node.is_lost()
    assert node.odometry[-1].pose.pose == odometry[-1].pose.pose and not twist(node.odometry[-1]).any()
    node.call("resume_odom")
    resumed = poses(robot.play(node, clip, slice(30, 40), shift=4.2))
    np.testing.assert_allclose(resumed[0], poses(odometry)[-1], atol=1e-9)
    assert ate(resumed, clip.truth[30:40]) < 0.05
    node.call("reset_odom")
    np.testing.assert_allclose(poses(robot.play(node, clip, slice(0, 3)))[0], pose_from_angles(start), atol=1e-9)

    node.is_lost(False)
    assert node.stop() == 0 and "Traceback" not in node.log
    robot.until(lambda: node.lost[-1].data and node.odometry and not twist(node.odometry[-1]).any(), "a last word")


def test_a_camera_ahead_and_facing_left_turns_in_place(robot):
    clip = rendered(seconds=12, fps=15, spin=True, mount_forward=0.5, mount_yaw=90)
    robot.fix(("base_link", OPTICAL, clip.mount), GROUND)
    odometry = robot.play(robot.ready(robot.start(), clip.camera), clip)
    base = poses(odometry)
    assert lengths(base).max() < 0.15
    turned, truly = (so3_log((inverse(p[:-1]) @ p[1:])[:, :3, :3]).sum(0)[2] for p in (base, clip.truth))
    assert abs(truly) == pytest.approx(2 * np.pi, rel=0.01) and turned == pytest.approx(truly, rel=0.03)
    assert np.abs(np.mean([twist(m)[:3] for m in odometry], 0)).max() < 0.04  # the camera itself does 0.26 m/s


def test_body_axes_and_an_upside_down_camera_in_planar_mode(robot):
    clip = drive()
    node = robot.ready(robot.start(planar=True), clip.camera)
    body, over = clip.mount @ inverse(BODY_FROM_OPTICAL), pose_from_angles([0, 0, 0, 0, 0, np.pi])
    robot.fix(
        GROUND,
        ("base_link", OPTICAL, clip.mount),
        ("base_link", "camera_link", body),
        ("base_link", "forgotten_optical_frame", body),
        ("base_link", "hanging_optical_frame", clip.mount @ over),
    )
    robot.ready(node)
    robot.publish("/camera/image_raw", compose.image(START, "forgotten_optical_frame", clip.images[0]))
    node.says("optical rotation is probably missing")

    runs = []
    for frame, turns in ((OPTICAL, 0), ("camera_link", 0), ("hanging_optical_frame", 2)):
        node.call("reset_odom")
        frames = zip(clip.images[:30], clip.stamps)
        runs.append(poses(robot.show(node, np.rot90(image, turns).copy(), stamp, frame) for image, stamp in frames))
    assert node.log.count("camera_link has body axes") == 1
    assert ate(runs[0], clip.truth[:30]) < 0.1 and runs[0][-1, 0, 3] > 0.5
    np.testing.assert_allclose(runs[0][:, 2], np.tile([0, 0, 1, 0], (30, 1)), atol=1e-12)
    np.testing.assert_allclose(runs[1], runs[0], atol=1e-6)
    np.testing.assert_allclose(runs[2], runs[0], atol=0.02)


def test_wheels_give_the_scale(robot):
    clip = drive()
    robot.fix(("base_link", OPTICAL, clip.mount), ("base_link", "axle", pose_from_angles([0.3, 0, 0, 0, 0, np.pi])))
    node = robot.ready(robot.start(wheel_odom_topic="/wheels"), clip.camera)
    # Wheels that report a world twice the size, in a frame of their own.
    truth = clip.truth.copy()
    truth[:, :3, 3] *= 2
    rates = twists(clip.stamps, truth @ pose_from_angles([0.3, 0, 0, 0, 0, np.pi]))
    odometry = []
    for image, stamp, rate in zip(clip.images[1:], clip.stamps[1:], rates):
        robot.publish("/wheels", compose.odometry(stamp, "odom", "axle", np.eye(4), rate), reliable=False)
        odometry.append(robot.show(node, image, stamp))
    assert distances(poses(odometry[-30:]))[-1] == pytest.approx(distances(truth[-30:])[-1], rel=0.15)
    node.diagnoses(scale_source="wheel odometry")
    node.says("no nav_msgs/Odometry on /wheels")
