import shutil
import sqlite3

import numpy as np
import pytest
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag2
from rosbags.highlevel import AnyReader
from support_bench import (
    BASE_POSES,
    CAMERA,
    COUNT,
    IMAGES,
    MOUNT,
    POSES,
    SHOTS,
    STAMPS,
    assert_holds_the_frames,
    assert_knows_the_truth,
    write_robot_bag,
)

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError, OutputError
from fvo_ros.geometry import BODY_FROM_OPTICAL, inverse, se3_exp
from fvo_ros.io import compose
from fvo_ros.io.bag_writer import CAMERA_FRAME, write_sequence
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import WheelSpeed
from fvo_ros.io.sources import open_recording
from fvo_ros.io.trajectories import Trajectory, write_kitti, write_tum

MODE, PLUGIN = rosbag2.CompressionMode, rosbag2.StoragePlugin


@pytest.fixture(scope="module")
def raw_messages(tmp_path_factory):
    """As another library reads them from our bag."""
    write_sequence(path := tmp_path_factory.mktemp("bag") / "drive", SHOTS, CAMERA, MOUNT)
    with AnyReader([path]) as reader:
        return [(one.topic, one.msgtype, time, bytes(data)) for one, time, data in reader.messages()]


def write_rosbag2(path, raw_messages, plugin, mode=MODE.NONE):
    writer, connections = rosbag2.Writer(path, version=8, storage_plugin=plugin), {}
    writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, kind, time, data in raw_messages:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=compose.TYPES)
            writer.write(connections[topic], time, data)
    return path


def write_mcap(path, raw_messages, **how):
    with path.open("wb") as file:
        writer, channels = McapWriter(file, **how), {}
        writer.start("ros2")
        for topic, kind, time, data in raw_messages:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(kind, "ros2msg", b""))
            writer.add_message(channels[topic], time, data, time)
        writer.finish()
    return path


def assert_is_the_drive(path):
    recording = open_recording(path)
    assert_holds_the_frames(recording)
    assert_knows_the_truth(recording)
    assert (recording.camera, recording.height, recording.warnings) == (CAMERA, pytest.approx(0.5), [])
    np.testing.assert_allclose(recording.mount.base_from_camera, MOUNT, atol=1e-12)


@pytest.mark.parametrize(("name", "storage"), [("a", "mcap"), ("a", "sqlite3"), ("a.mcap", "mcap"), ("a.bag", "mcap")])
def test_what_is_written_is_read(tmp_path, name, storage):
    write_sequence(tmp_path / name, SHOTS, CAMERA, MOUNT, storage)
    assert_is_the_drive(tmp_path / name)
    with pytest.raises(OutputError, match="exists"):
        write_sequence(tmp_path / name, SHOTS, CAMERA)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("plugin", PLUGIN)
@pytest.mark.parametrize("mode", [MODE.FILE, MODE.MESSAGE])
def test_compressed_bags_with_and_without_metadata(tmp_path, raw_messages, plugin, mode):
    bag = write_rosbag2(tmp_path / "a", raw_messages, plugin, mode)
    assert_is_the_drive(bag / "metadata.yaml")
    (bag / "metadata.yaml").unlink()
    assert_is_the_drive(bag)


@pytest.mark.parametrize("how", [{"compression": CompressionType.LZ4}, {"use_chunking": False}, {"chunk_size": 1}])
def test_mcap_as_other_writers_lay_it_out(tmp_path, raw_messages, how):
    assert_is_the_drive(write_mcap(tmp_path / "a.mcap", raw_messages, **how))


@pytest.mark.parametrize("plugin", PLUGIN)
def test_a_split_bag_is_read_in_the_order_of_its_parts(tmp_path, raw_messages, plugin):
    (bag := tmp_path / "drive").mkdir()
    for index, start in enumerate(range(0, len(raw_messages), 3)):
        part = write_rosbag2(tmp_path / str(index), raw_messages[start : start + 3], plugin)
        (file,) = part.glob(f"{index}.*")
        file.rename(bag / f"drive_{index}{file.suffix}")
    assert_is_the_drive(bag)
    next(bag.glob("drive_5.*")).unlink()
    assert "part 5 of the bag is missing" in open_recording(bag).warnings[0]


def test_two_bags_in_a_folder_are_not_joined(tmp_path):
    for name in ("monday.mcap", "tuesday.mcap"):
        write_robot_bag(tmp_path / name)
    with pytest.raises(InputError, match="holds several bags"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    "how", [{"chunk_size": 1}, {"use_chunking": False}, *({"compression": c} for c in CompressionType)]
)
@pytest.mark.parametrize("tail", [b"", bytes(1 << 20)], ids=["cut", "zeroed"])
def test_a_cut_mcap_gives_its_whole_frames_and_says_so(tmp_path, raw_messages, how, tail):
    whole, counts = write_mcap(tmp_path / "whole.mcap", raw_messages, **how).read_bytes(), []
    for share in (0.3, 0.55, 0.8, 0.9999):
        (tmp_path / "cut.mcap").write_bytes(whole[: int(len(whole) * share)] + tail)
        recording = open_recording(tmp_path / "cut.mcap")
        images = [frame.image for frame in recording.frames()]
        np.testing.assert_array_equal(images, IMAGES[: len(images)])
        assert "cut short" in recording.warnings[0]
        counts.append(len(images))
    assert counts == pytest.approx([3, 6, 9, COUNT], abs=1) and counts[-1] == COUNT


@pytest.mark.parametrize(("name", "repair"), [("a.bag", "rosbag reindex"), ("a", r"sqlite3 \S+ \.recover")])
def test_other_cut_bags_name_their_repair(tmp_path, name, repair):
    write_sequence(tmp_path / name, SHOTS, CAMERA, storage="sqlite3")
    file = next(tmp_path.glob("a/*.db3"), tmp_path / name)
    file.write_bytes(file.read_bytes()[:300_000])
    with pytest.raises(InputError, match=repair):
        list(open_recording(tmp_path / name).frames())


def test_messages_left_in_sqlites_log_by_a_power_loss_are_read(tmp_path, raw_messages):
    file = write_rosbag2(tmp_path / "a", raw_messages[:-3], PLUGIN.SQLITE3) / "a.db3"
    recorder = sqlite3.connect(file, isolation_level=None)
    recorder.execute("PRAGMA journal_mode = WAL")
    for topic, _, time, data in raw_messages[-3:]:
        insert = "INSERT INTO messages (topic_id, timestamp, data) SELECT id, ?, ? FROM topics WHERE name = ?"
        recorder.execute(insert, (time, data, topic))
    shutil.copytree(file.parent, tmp_path / "as_left")
    recorder.close()
    assert_is_the_drive(tmp_path / "as_left")


def test_the_image_topic_is_picked_or_the_choices_are_listed(tmp_path):
    def one_camera(index, stamp):
        yield "/camera/depth/image_raw", compose.image(stamp, "depth", IMAGES[0])
        yield "/camera/image_raw/compressed", compose.compressed_image(stamp, CAMERA_FRAME, IMAGES[index], "png")

    bag = write_robot_bag(tmp_path / "one.mcap", one_camera)
    assert open_recording(bag).source == "/camera/image_raw"
    raw, packed = (open_recording(bag, ReadOptions(topic=f"camera/image_raw{end}")) for end in ("", "/compressed"))
    np.testing.assert_array_equal(*([frame.image for frame in one.frames(grey=True)] for one in (raw, packed)))

    bag = write_robot_bag(
        tmp_path / "two.mcap", lambda _, stamp: [("/rear/image", compose.image(stamp, "", IMAGES[0]))]
    )
    for topic in ("", "/front"):
        with pytest.raises(InputError, match=r"--topic .* /camera/image_raw, /rear/image"):
            open_recording(bag, ReadOptions(topic=topic))


def test_a_calibration_that_changes_is_an_event(tmp_path):
    zoomed = Camera(160, 120, 200, 200, 80, 60)

    def infos(index, stamp):
        return [("/elsewhere/info", compose.camera_info(stamp, CAMERA_FRAME, zoomed if index >= 5 else CAMERA))]

    recording = open_recording(write_robot_bag(tmp_path / "a.mcap", infos))
    events = list(recording.events())
    assert (recording.camera, events[5], len(events)) == (CAMERA, zoomed, COUNT + 1)


def test_a_missing_mount_is_never_identity(tmp_path):
    assert open_recording(write_robot_bag(tmp_path / "bare.mcap", mounted=False)).mount is None
    with pytest.raises(InputError, match=r"does not join chassis .* base_link"):
        open_recording(write_robot_bag(tmp_path / "a.mcap"), ReadOptions(base_frame="chassis"))


def test_unstamped_images_take_the_time_of_recording(tmp_path):
    recording = open_recording(write_robot_bag(tmp_path / "a.mcap", stamps=np.zeros(COUNT)))
    assert_holds_the_frames(recording)
    assert "have no stamp" in recording.warnings[0]


def test_a_turn_in_place_moves_an_off_centre_camera(tmp_path):
    def wheels(_, stamp):
        return [("/odom", compose.odometry(stamp, "odom", "base_link", np.eye(4), np.array([0, 0, 0, 0, 0, 2.0])))]

    recording = open_recording(write_robot_bag(tmp_path / "a.mcap", wheels), ReadOptions(wheel_topic="/odom"))
    speeds = [event.speed for event in recording.events() if isinstance(event, WheelSpeed)]
    assert speeds == pytest.approx([2 * np.hypot(0.3, 0.1)] * COUNT)
    assert recording.ground_truth() is None  # wheels are no truth unless named as such


MARKER = se3_exp(np.array([0.1, 0, 0.7, 0.4, 0, 1]))  # in the base frame


def truths(index, stamp):
    base = BASE_POSES[index]
    odometry = compose.odometry(stamp, "map", "base_link", base)
    yield "/odometry", odometry
    yield "/pose", compose.pose_stamped(stamp, "map", base)
    yield "/camera_pose", compose.pose_stamped(stamp, "map", POSES[index])
    yield "/amcl", compose.TYPES.types["geometry_msgs/msg/PoseWithCovarianceStamped"](odometry.header, odometry.pose)
    yield "/vicon", compose.transforms(stamp, [("map", "marker", base @ MARKER)]).transforms[0]
    yield "/lone", compose.transforms(stamp, [("map", "rig", base)]).transforms[0]
    correction = se3_exp(np.array([0.01, 0, 0, 0, 0, 0.002]) * index)
    edges = [("map", "odom", correction), ("odom", "base_link", inverse(correction) @ base)]
    yield "/tf", compose.transforms(stamp, [*edges, ("base_link", "marker", MARKER), ("map", "tag", base)])


@pytest.fixture(scope="module")
def bag_with_truths(tmp_path_factory):
    return write_robot_bag(tmp_path_factory.mktemp("bag") / "a.mcap", truths)


@pytest.mark.parametrize(
    ("name", "frame"),
    [
        *((name, "") for name in ("/odometry", "/pose", "/amcl", "/vicon", "/tf:map", "/tf:map.marker")),
        ("/camera_pose", "camera"),
        ("/lone", "base"),
        ("/tf:map.tag", "base_link"),
    ],
)
def test_ground_truth_from_any_topic_describes_the_camera(bag_with_truths, name, frame):
    assert_knows_the_truth(open_recording(bag_with_truths, ReadOptions(ground_truth=name, ground_truth_frame=frame)))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("/lone", "nothing places the camera in the ground truth's frame 'rig'"),
        ("/tf", "write /tf:WORLD.FRAME"),
        ("/mocap", "--ground-truth is one of /amcl, /camera_pose"),
        ("poses.txt", "no file at poses.txt"),
    ],
)
def test_ground_truth_that_cannot_be_placed(bag_with_truths, name, cause):
    with pytest.raises(InputError, match=cause):
        open_recording(bag_with_truths, ReadOptions(ground_truth=name)).ground_truth()


@pytest.mark.parametrize("write", [write_tum, write_kitti])
@pytest.mark.parametrize(
    ("frame", "poses"), [("", POSES), ("base", BASE_POSES), ("camera_body", POSES @ BODY_FROM_OPTICAL.T)]
)
def test_ground_truth_from_a_file(tmp_path, bag_with_truths, write, frame, poses):
    write(tmp_path / "poses.txt", Trajectory(STAMPS, poses))
    options = ReadOptions(ground_truth=tmp_path / "poses.txt", ground_truth_frame=frame)
    assert_knows_the_truth(open_recording(bag_with_truths, options))


def test_the_bases_truth_is_carried_through_a_moving_joint(tmp_path):
    def panning(index, stamp):
        mount = se3_exp(np.array([0, 0, 0, 0, 0, 0.05 * index])) @ MOUNT
        yield "/tf", compose.transforms(stamp, [("base_link", CAMERA_FRAME, mount)])
        yield "/ground_truth", compose.odometry(stamp, "map", "base_link", POSES[index] @ inverse(mount))

    assert_knows_the_truth(open_recording(write_robot_bag(tmp_path / "a.mcap", panning, mounted=False)))


@pytest.mark.parametrize(("name", "storage"), [("a.mcap", "mcap"), ("a", "sqlite3"), ("a.bag", "mcap")])
def test_a_damaged_bag_is_read_or_refused_and_never_crashes(tmp_path, name, storage):
    small = [(stamp, image[:32, :32, 0].copy(), pose) for stamp, image, pose in SHOTS[:3]]
    write_sequence(tmp_path / name, small, CAMERA, MOUNT, storage)
    file = next(tmp_path.glob("a/*.db3"), tmp_path / name)
    whole, dice, refused = np.fromfile(file, np.uint8), np.random.default_rng(0), 0
    for _ in range(150):
        damaged = whole.copy()
        damaged[dice.choice(np.flatnonzero(whole), 12)] = dice.integers(256, size=12)
        damaged.tofile(file)
        try:
            recording = open_recording(file)
            list(recording.events())
            recording.ground_truth()
        except InputError:
            refused += 1
    assert refused > 0
