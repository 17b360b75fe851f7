"""What cameras, clocks and other nodes do to the node."""

import time
from dataclasses import fields, replace

import numpy as np
import pytest
from support_node import OPTICAL, START, drive, poses, running_robot, stamp_of, twist

from fvo_ros.camera import Camera
from fvo_ros.geometry import BODY_FROM_OPTICAL, inverse
from fvo_ros.io import compose
from fvo_ros.io.messages import to_matrix, to_seconds
from fvo_ros.metrics import ate, lengths, motions
from fvo_ros.node.settings import NodeSettings

pytestmark = pytest.mark.ros
IMAGES, INFO = "/camera/image_raw", "/camera/camera_info"


@pytest.fixture
def robot(tmp_path):
    with running_robot(tmp_path) as robot:
        robot.fix(("base_link", OPTICAL, drive().mount))
        yield robot


def encoded(stamp, pixels, encoding):
    """Grey pixels as a driver would send them, in padded rows."""
    samples = {
        "bgra8": np.dstack([pixels] * 3 + [255 - pixels]),
        "bayer_grbg8": pixels,
        "mono16": (pixels * (4095 / 255)).round().astype(">u2"),
        "yuv422_yuy2": np.dstack([pixels * (219 / 255) + 16.5, np.full(pixels.shape, 128)]).astype(np.uint8),
    }[encoding]
    rows = np.pad(samples.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, 6)), constant_values=255)
    message = compose.image(stamp, OPTICAL, pixels)
    return replace(message, encoding=encoding, is_bigendian=1, step=rows.shape[1], data=rows.ravel())


def test_every_kind_of_publisher_and_bad_frames(robot):
    clip = drive()
    node = robot.ready(robot.start(bit_depth=12, camera_height=clip.height), clip.camera)
    frames = list(zip(clip.images, clip.stamps))[:12]

    def run(make, **more):
        node.call("reset_odom")
        return poses([robot.show(node, make(stamp, image), stamp, **more) for image, stamp in frames])

    plain = run(lambda stamp, image: image)
    node.diagnoses(image_qos="reliable")
    assert ate(plain, clip.truth[:12]) < 0.05
    for encoding, tolerance in (("bgra8", 1e-9), ("mono16", 1e-9), ("yuv422_yuy2", 0.02), ("bayer_grbg8", 0.05)):
        np.testing.assert_allclose(run(lambda t, image, e=encoding: encoded(t, image, e)), plain, atol=tolerance)

    good = compose.image(START + 1, OPTICAL, clip.images[12])
    node.call("reset_odom")
    for count, (message, words) in enumerate(
        (
            (replace(good, encoding="32FC1"), "cannot read '32FC1' images"),
            (replace(good, data=good.data[: good.data.size // 2]), "does not fit 38400 bytes"),
            (replace(good, width=9000), "past the limit of 8192"),
            (compose.image(START + 1, OPTICAL, clip.images[12][:120]), "another shape"),
        )
    ):
        robot.publish(IMAGES, message)
        node.says(words)
        node.diagnoses(dropped_unusable=count + 1)
    # The resolution doubles mid-run, and the calibration does not.
    larger = [image.repeat(2, 0).repeat(2, 1) if i > 5 else image for i, (image, _) in enumerate(frames)]
    assert ate(run(lambda stamp, _: larger.pop(0)), clip.truth[:12]) < 0.06

    # The camera is replaced by a best-effort one, and that by one that only compresses.
    robot.withdraw(IMAGES)
    np.testing.assert_allclose(run(lambda stamp, image: image, reliable=False), plain, atol=1e-9)
    node.diagnoses(image_qos="best_effort")
    robot.withdraw(IMAGES)
    png = run(lambda t, image: compose.compressed_image(t, OPTICAL, image, "png"), topic="camera/image_raw/compressed")
    np.testing.assert_allclose(png, plain, atol=1e-9)
    jpeg = compose.compressed_image(START + 1, OPTICAL, clip.images[12])
    robot.publish(f"{IMAGES}/compressed", replace(jpeg, data=jpeg.data[:100]))
    node.diagnoses(image_qos="reliable", received=8 * 12 + 5, processed=8 * 12, dropped=5)


def test_a_flood_is_counted_and_the_newest_frame_wins(robot):
    clip = drive()
    node = robot.ready(robot.start(), clip.camera)
    robot.show(node, clip.images[0], START - 1)
    for image, stamp in zip(clip.images[:-1], clip.stamps):
        robot.publish(IMAGES, compose.image(stamp, OPTICAL, image))
        time.sleep(0.001)
    robot.show(node, clip.images[-1], clip.stamps[-1])
    status = node.diagnoses()
    received, processed, busy = (int(status[key]) for key in ("received", "processed", "dropped_busy"))
    assert busy > 0 and received == processed + busy


def test_silence_and_loss_are_explained(robot):
    image = compose.image(START, OPTICAL, drive().images[0])
    mismatched = robot.start(namespace="/a", image_qos="reliable", frame_timeout=0.5)
    raw_only = robot.start(namespace="/b", image_transport="raw", frame_timeout=0.5)
    lossy = robot.start(namespace="/c", frame_timeout=0.5, publish_tf=False)
    robot.publish(f"/a{IMAGES}", image, reliable=False, wait=0)
    robot.publish(f"/b{IMAGES}/compressed", compose.compressed_image(START, OPTICAL, drive().images[0]), wait=0)
    mismatched.says(f"no images on /a{IMAGES}: its publisher is best-effort and image_qos is reliable")
    raw_only.says(f"/b{IMAGES}/compressed")

    # Far more than the middleware's default buffers hold.
    large = compose.image(START, OPTICAL, np.zeros((1500, 2000, 3), np.uint8))

    def loss_is_named():
        for message in image, large:
            robot.publish(f"/c{IMAGES}", message, reliable=False)
        return "are lost in best-effort transport: make the camera's publisher reliable" in lossy.log

    robot.until(loss_is_named, "the remedy for lost images")
    assert int(lossy.diagnoses()["lost_in_transport"]) > 2


def test_calibration_that_is_absent_all_zero_late_and_rectified(robot):
    clip = drive()
    node = robot.ready(robot.start("-r", "camera_info:=/lens", calibration="rectified"))
    robot.play(node, clip, slice(0, 4))
    node.diagnoses(focal_source="estimating", processed=4)

    info = compose.camera_info(START, OPTICAL, clip.camera)
    robot.publish("/lens", replace(info, k=np.zeros(9), p=np.zeros(12), d=np.zeros(0), distortion_model=""))
    robot.play(robot.ready(node, lost=False), clip, slice(4, 8))
    node.diagnoses(focal_source="estimating", processed=8)

    # A sensor of twice the size, binned, whose raw half describes another lens altogether.
    sensor = compose.camera_info(START, OPTICAL, clip.camera.resized(640, 480))
    raw = Camera.from_field_of_view(640, 480, 120).matrix.ravel()
    robot.publish("/lens", replace(sensor, k=raw, d=np.array([-0.3, 0.1, 0, 0, 0]), binning_x=2, binning_y=2))
    robot.play(robot.ready(node, lost=False), clip, slice(8, 12))
    status = node.diagnoses(focal_source="calibration", processed=12)
    assert float(status["focal_length"]) == pytest.approx(clip.camera.fx, abs=0.01)


def test_stamps_that_repeat_gap_and_loop(robot):
    from nav_msgs.msg import Path

    clip = drive()
    node = robot.ready(robot.start(camera_height=clip.height, use_sim_time=True), clip.camera)
    paths = robot.listen(Path, "/fvo/path")
    odometry = robot.play(node, clip, slice(0, 20))
    for count, stamp in enumerate((clip.stamps[19], clip.stamps[18] + 0.01)):
        robot.publish(IMAGES, compose.image(stamp, OPTICAL, clip.images[20]))
        node.diagnoses(dropped_stamp=count + 1, restarts=0)
    # With every third frame gone, the twist holds.
    thinned = [robot.show(node, clip.images[i], clip.stamps[i]) for i in range(20, 44) if i % 3]
    true_speed = lengths(motions(clip.truth[19:44])).mean() * 15
    assert np.mean([twist(m)[0] for m in thinned]) == pytest.approx(true_speed, rel=0.15)
    odometry += thinned + robot.play(node, clip, slice(44, 50), shift=2)
    node.diagnoses(restarts=1)
    # One stamp from the past may be a glitch; the next shows that the bag has looped.
    robot.publish(IMAGES, compose.image(clip.stamps[0], OPTICAL, clip.images[0]))
    node.diagnoses(dropped_stamp=3)
    looped = robot.play(node, clip, slice(1, 10))
    node.diagnoses(restarts=2, state="tracking")
    assert lengths(motions(poses(odometry + looped))).max() < 0.15
    robot.until(lambda: paths and 0 < to_seconds(paths[-1].header.stamp) < START + 1, "the new path")
    assert len(paths[-1].poses) <= 5
    node.says("nothing publishes /clock")

    # A parked robot in a simulator sends one frame over and over.
    for i in range(45):
        robot.publish("/clock", compose.clock(clip.stamps[10 + i]), reliable=False)
        parked = robot.show(node, clip.images[9], clip.stamps[10 + i])
    node.diagnoses(state="still", message="still")
    node.is_lost(False)
    assert not twist(parked).any()

    node.call("reset_odom")
    robot.show(node, clip.images[0], 0)
    robot.publish(IMAGES, compose.image(0, OPTICAL, clip.images[1]))
    node.says("stamps are all zero")


def test_blind_frozen_and_unplugged(robot):
    clip = drive()
    node = robot.ready(robot.start(camera_height=clip.height, frame_timeout=3.0), clip.camera)
    before = robot.play(node, clip, slice(0, 20))
    blind = [robot.show(node, np.zeros_like(clip.images[0]), stamp) for stamp in clip.stamps[20:40]]
    node.is_lost()
    assert node.diagnoses(state="lost")["level"] == b"\2"
    assert not twist(blind[-1]).any() and blind[-1].pose.pose == blind[5].pose.pose
    assert 100 * before[-1].twist.covariance[0] < blind[-1].twist.covariance[0] < np.inf
    after = robot.play(node, clip, slice(40, 55))
    node.is_lost(False)
    assert lengths(motions(poses(before + blind + after))).max() < 0.1

    frozen = [robot.show(node, clip.images[54], stamp) for stamp in clip.stamps[55:80]]
    assert node.diagnoses(state="lost", processed=80)["reason"] != "no frames" and not twist(frozen[-1]).any()
    last = robot.play(node, clip, slice(80, None))[-1]
    assert twist(last).any()

    node.diagnoses(state="lost", reason="no frames")
    node.is_lost()
    robot.until(lambda: len(node.odometry) >= 3, "held poses")
    stamps = [stamp_of(m) for m in (last, *node.odometry)]
    assert stamps == sorted(stamps) and to_seconds(node.odometry[-1].header.stamp) < START + 300
    assert all(
        m.pose.pose == last.pose.pose and not twist(m).any() and m.twist.covariance[0] >= 100 for m in node.odometry
    )
    assert last.pose.covariance[0] < node.odometry[0].pose.covariance[0] < node.odometry[-1].pose.covariance[0]
    node.says("it has a publisher that sends nothing")


@pytest.mark.parametrize("parent", ["odom", "wheel_odom"])
def test_a_rival_parent_is_left_alone(robot, parent):
    clip = drive()
    rival = compose.transforms(1.0, [(parent, "base_link", np.eye(4))])
    late = parent == "odom"
    timer = robot.node.create_timer(0.05, lambda: robot.publish("/tf", rival, wait=0))
    if late:
        timer.cancel()
    node = robot.ready(robot.start(), clip.camera)
    robot.play(node, clip, slice(0, 5))
    if late:
        timer.reset()
        robot.until(lambda: sum(t.header.stamp.sec == 1 for t in robot.transforms()) > 20, "the rival")
    robot.play(node, clip, slice(5, 10))
    assert f"makes {parent} the parent of base_link" in node.diagnoses(processed=10)["message"]
    assert node.log.count("sending no TF") == 1
    assert len([t for t in robot.transforms() if t.header.stamp.sec >= START]) == (5 if late else 0)


def test_namespaces_a_bare_camera_and_tf_inverted_or_off(robot):
    from rcl_interfaces.srv import DescribeParameters

    clip = drive()
    bare = robot.start(namespace="/bare", base_frame="", odom_frame="bare/odom", camera_height=clip.height)
    inverted = robot.start(namespace="/inverted", invert_odom_tf=True, odom_frame="vo", camera_height=clip.height)
    silent = robot.start(namespace="/silent", publish_tf=False, camera_height=1)
    runs = [
        poses(robot.play(robot.ready(node, clip.camera), clip, slice(0, 15), frame=frame))
        for node, frame in ((silent, OPTICAL), (bare, "webcam"), (inverted, OPTICAL))
    ]
    robot.until(lambda: len(robot.transforms()) == 45, "the transforms")
    edges = {(t.header.frame_id, t.child_frame_id): to_matrix(t.transform) for t in robot.transforms()}
    assert set(edges) == {("bare/odom", "webcam_body"), ("webcam_body", "webcam"), ("base_link", "vo")}
    np.testing.assert_allclose(edges["base_link", "vo"], inverse(runs[2][-1]), atol=1e-9)
    np.testing.assert_allclose(edges["webcam_body", "webcam"], BODY_FROM_OPTICAL, atol=1e-9)
    body = clip.mount @ inverse(BODY_FROM_OPTICAL)
    np.testing.assert_allclose(body @ runs[1] @ inverse(body), runs[2], atol=1e-6)
    assert lengths(runs[0])[-1] == pytest.approx(lengths(runs[2])[-1] / clip.height, rel=0.2)

    names = [field.name for field in fields(NodeSettings)]
    described = dict(zip(names, silent.call("describe_parameters", DescribeParameters, names=names).descriptors))
    assert all(descriptor.description and descriptor.read_only for descriptor in described.values())
    assert described["window_step"].integer_range[0].to_value == 7
    assert described["camera_height"].floating_point_range[0].to_value == 1000
    assert "best_effort" in described["image_qos"].additional_constraints


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("camera_hieght:=1.0", "did you mean camera_height?"),
        ("window_step:=9", "window_step lies between 1 and 7"),
        ("model:=/no/such/file", "no model file at /no/such/file"),
        ("wheel_odom_topic:=/fvo/odom", "this node's own output"),
        ("initial_pose:=[0,0,0,0,0,1.57]", "with a decimal point"),
    ],
)
def test_a_bad_parameter_is_one_line_and_a_failure(robot, argument, words):
    node = robot.start("-p", argument)
    robot.processes.remove(node)
    assert node.process.wait(240) == 1
    assert "Traceback" not in node.log and node.log.splitlines()[-1].startswith("fvo_node: ")
    assert words in node.log.splitlines()[-1]
