"""fvo bench --live, fvo play and fvo demo, over real DDS."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support_bench import BASE_POSES, CAMERA, COUNT, IMAGES, MOUNT, STAMPS, write_folder, write_robot_bag

from fvo_ros import Settings
from fvo_ros.bench import live
from fvo_ros.bench.replay import replay
from fvo_ros.cli import demo
from fvo_ros.cli.main import main
from fvo_ros.frames import FrameTree
from fvo_ros.io import compose, messages
from fvo_ros.io.bag_writer import CAMERA_FRAME, write_sequence
from fvo_ros.io.images import decode_image
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.odometry.mount import find_mount

SLOW = 1000 + 0.4 * np.arange(COUNT)  # so that even a busy machine drops few frames


@pytest.mark.ros
@pytest.mark.parametrize("mounted", [True, False])
def test_the_node_gives_what_a_replay_of_the_same_frames_does(tmp_path, mounted):
    if mounted:
        write_sequence(tmp_path / "a.mcap", zip(SLOW, IMAGES, BASE_POSES), CAMERA, MOUNT)
        recording = open_recording(tmp_path / "a.mcap")
    else:
        recording = open_recording(write_folder(tmp_path), ReadOptions(fps=2.5))
    settings = Settings(max_gap=60.0)
    played, replayed = live.play_live(recording, settings), replay(recording, settings)
    assert (played.frames, played.fault, played.scale_source) == (COUNT, "", replayed.scale_source)
    assert played.peak_memory > 5e7
    assert (played.records["latency"] > 0).all()
    # Up to the first drop, if there is one.
    same = int(np.cumprod(played.live.stamps == replayed.live.stamps[: len(played.live)]).sum())
    assert same >= 3
    for name in ("pose", "twist", "pose_covariance", "twist_covariance"):
        np.testing.assert_allclose(played.records[name][:same], replayed.records[name][:same], rtol=0.01, atol=1e-3)


@pytest.mark.ros
def test_a_node_that_cannot_start_is_one_line(tmp_path, capsys):
    bag = write_robot_bag(tmp_path / "a.mcap")
    assert main(["bench", str(bag), "--live", "--model", "nowhere", "-o", str(tmp_path / "out")]) == 1
    assert "the node stopped: no model file at nowhere" in capsys.readouterr().err.splitlines()[-1]


def test_the_private_domain_is_not_the_users(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "70")
    monkeypatch.setenv("ROS_STATIC_PEERS", "localhost")
    for environment in (live.private_environment() for _ in range(300)):
        assert environment["ROS_DOMAIN_ID"] != "70"
        assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert "ROS_STATIC_PEERS" not in environment


@pytest.mark.ros
def test_play_publishes_only_the_safe_topics(tmp_path):
    import rclpy
    from nav_msgs.msg import Odometry
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from sensor_msgs.msg import CameraInfo, Image
    from tf2_msgs.msg import TFMessage

    def robot(index, stamp):
        odometry = compose.odometry(stamp, "odom", "base_link", BASE_POSES[index])
        yield from (("/odom", odometry), ("/ground_truth", odometry), ("/cmd_vel", odometry.twist.twist))
        yield "/tf", compose.transforms(stamp, [("odom", "base_link", BASE_POSES[index])])
        yield "/camera/camera_info", compose.camera_info(stamp, CAMERA_FRAME, CAMERA)

    bag, context = write_robot_bag(tmp_path / "a.mcap", robot), rclpy.Context()
    context.init()
    node, executor = rclpy.create_node("listener", context=context), SingleThreadedExecutor(context=context)
    executor.add_node(node)
    heard = {Image: [], CameraInfo: [], Odometry: [], TFMessage: []}
    for kind, topic in zip(heard, ("/replay/image", "/replay/camera_info", "/replay/ground_truth", "/tf_static")):
        durability = DurabilityPolicy.TRANSIENT_LOCAL if kind is TFMessage else DurabilityPolicy.VOLATILE
        node.create_subscription(kind, topic, heard[kind].append, QoSProfile(depth=50, durability=durability))
    player = subprocess.Popen([sys.executable, "-m", "fvo_ros.cli", "play", bag, "--loop"])
    try:
        deadline = time.monotonic() + 120
        while len(heard[Image]) <= COUNT or not all(heard.values()):
            assert time.monotonic() < deadline and player.poll() is None
            executor.spin_once(0.1)
        published = {topic for topic, _ in node.get_publisher_names_and_types_by_node("fvo_player", "/")}
        player.send_signal(signal.SIGINT)
        assert player.wait(60) == 0
    finally:
        player.kill()
        node.destroy_node()
        context.shutdown()

    replayed = {f"/replay/{name}" for name in ("image", "camera_info", "ground_truth")}
    assert published - {"/rosout", "/parameter_events"} == {*replayed, "/clock", "/tf_static"}
    image, truth, tree = heard[Image][-1], heard[Odometry][-1], FrameTree()
    index, truth_index = (abs(STAMPS - messages.to_seconds(m.header.stamp)).argmin() for m in (image, truth))
    np.testing.assert_array_equal(decode_image(image), IMAGES[index])
    np.testing.assert_allclose(messages.to_matrix(truth.pose.pose), BASE_POSES[truth_index], atol=1e-6)
    assert messages.to_camera(heard[CameraInfo][0], rectified=False) == CAMERA
    for transform in heard[TFMessage][0].transforms:
        messages.add_transform(tree, transform, static=True)
    mount = find_mount(tree, "base_link", image.header.frame_id)
    np.testing.assert_allclose(mount.base_from_camera, MOUNT, atol=1e-9)
    assert mount.height == pytest.approx(0.5)


@pytest.mark.parametrize("with_ros", [pytest.param(True, marks=pytest.mark.ros), False])
def test_the_demo_twice_over(tmp_path, monkeypatch, capsys, with_ros):
    monkeypatch.setattr(demo, "SCENE", demo.SCENE | {"seconds": 2.0, "fps": 10.0})
    monkeypatch.setattr(live, "has_ros", lambda: with_ros)
    assert main(["demo", "--output", str(tmp_path)]) == 0
    rendered = (tmp_path / "demo.mcap").stat().st_mtime_ns
    assert main(["demo", "--output", str(tmp_path)]) == 0
    assert (tmp_path / "demo.mcap").stat().st_mtime_ns == rendered
    assert (tmp_path / "trajectory.png").read_bytes().startswith(b"\x89PNG")
    figures = json.loads((tmp_path / "results.json").read_text())["results"][0]["accuracy"]["live"]
    assert figures["ate"] < 0.25 * figures["path"]
    assert ("without the node" in capsys.readouterr().err) != with_ros


def test_the_demo_leaves_other_results_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "--output", str(tmp_path)]) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
