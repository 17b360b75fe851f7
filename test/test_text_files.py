"""Times, trajectories, calibrations and settings, as people save them."""

import contextlib
import json
from dataclasses import astuple
from pathlib import Path

import cv2
import numpy as np
import pytest
from evo.tools import file_interface
from support_bench import CAMERA, POSES, STAMPS, random_walk, ros_calibration

from fvo_ros.camera import Camera
from fvo_ros.cli.settings_file import read_settings
from fvo_ros.errors import FvoError, InputError, SettingsError
from fvo_ros.geometry import se3_exp, to_quaternion
from fvo_ros.io.calibration import read_calibration
from fvo_ros.io.tables import read_times
from fvo_ros.io.trajectories import Trajectory, read_trajectory, write_kitti, write_tum

ROWS = [
    [f"{stamp:.2f}", *(f"{value:.9f}" for value in (*pose[:3, 3], *to_quaternion(pose[:3, :3])))]
    for stamp, pose in zip(STAMPS, POSES)
]
TUM = "".join(" ".join(row) + "\n" for row in ROWS)
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n  \n"),
    "comments": lambda text: "# caf\xe9, 2024\n" + text.replace("\n", "  # a note\n", 2),
}
TABLES = SAVED | {
    "commas": lambda text: text.replace(" ", ", "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "quoted": lambda text: "".join('"' + line.replace(" ", '","') + '",\n' for line in text.splitlines()),
    "semicolons": lambda text: text.replace(" ", ";").replace(".", ",").replace("\n", ";\n"),
    "title": lambda text: "Run 3 in the lab\n\n" + text,
    "numbered title": lambda text: "2024 lab run\n" + text,
}
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [130, 131, 79, 60.5]
  distortion_model: radtan
  distortion_coeffs: [2e-2, -0.01, 0.001, 0]
  resolution: [160, 120]
  rostopic: /left/image_raw
  T_cam_imu:
  - [1, 0, 0, 0.1]
  - [0, 1, 0, 0]
  - [0, 0, 1, 0]
  - [0, 0, 0, 1]
cam1:
  camera_model: pinhole
  intrinsics: [90, 90, 80, 60]
  distortion_model: equidistant
  distortion_coeffs: [0.1, 0, 0, 0]
  resolution: [160, 120]
  rostopic: /right/image_raw
"""
ORB_SLAM = """%YAML:1.0
Camera.type: "PinHole"
Camera.fx: 130
Camera.fy: 131
Camera.cx: 79
Camera.cy: 60.5
Camera.k1: 0.02
Camera.k2: -0.01
Camera.p1: 0.001
Camera.p2: 0
"""
SETTINGS = "camera_height: 5e-1\nmodel: 2024\nwindow_step: 2\ntopic: /camera/image\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def trajectory(path):
    return read_trajectory(path, lambda: STAMPS)[0]


def calibration(path, source=""):
    return read_calibration(path, lambda: (160, 120), source)


def assert_is_the_trajectory(read):
    np.testing.assert_array_equal(read.stamps, STAMPS)
    np.testing.assert_allclose(read.poses, POSES, atol=1e-8)


def in_nanoseconds(stamp):
    return stamp.replace(".", "") + "0000000"


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_people_save_them(saved, form):
    assert_is_the_trajectory(trajectory(saved(TABLES[form](TUM))))
    times = "".join(f"{row[0]}\n" for row in ROWS)
    np.testing.assert_array_equal(read_times(saved(TABLES[form](times))), STAMPS)


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("# timestamp tx ty tz qx qy qz qw", range(8)),
        ("time x y z qw qx qy qz", [0, 1, 2, 3, 7, 4, 5, 6]),
        ("X Y Z q.w q.x q.y q.z Time", [1, 2, 3, 7, 4, 5, 6, 0]),
        ("t x y z w i j k", [0, 1, 2, 3, 7, 4, 5, 6]),
    ],
)
def test_a_header_orders_the_columns(saved, header, order):
    rows = (" ".join(row[i] for i in order) for row in ROWS)
    assert_is_the_trajectory(trajectory(saved("\n".join([header, *rows]))))


def test_the_csv_of_rostopic_echo(saved):
    fields = [f"field.pose.position.{axis}" for axis in "xyz"] + [f"field.pose.orientation.{axis}" for axis in "xyzw"]
    lines = [",".join(["%time,field.header.seq,field.header.stamp,field.header.frame_id", *fields])]
    lines += [",".join(["1800000000000000000,7", in_nanoseconds(row[0]), "map", *row[1:]]) for row in ROWS]
    assert_is_the_trajectory(trajectory(saved("\n".join(lines))))


def test_euroc_has_nanoseconds_w_first_and_describes_the_body(saved):
    lines = [",".join([in_nanoseconds(row[0]), *row[1:4], row[7], *row[4:7], *"0" * 9]) for row in ROWS]
    read, frame = read_trajectory(saved("\n".join(lines)), list)
    assert_is_the_trajectory(read)
    assert frame == "body"


def test_eight_columns_that_could_be_tum_or_euroc_are_not_guessed(saved):
    lines = [[in_nanoseconds(row[0]), *row[1:]] for row in ROWS]
    assert_is_the_trajectory(trajectory(saved("\n".join(map(" ".join, lines)))))
    with pytest.raises(InputError, match=r"qw comes first or last"):
        trajectory(saved("\n".join(map(",".join, lines))))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1403636579763555584\n1403636579813555456", [1403636579.763555584, 1403636579.813555456]),
        ("1403636579763555\n1403636579813555", [1403636579.763555, 1403636579.813555]),
        ("1403636579763\n1403636579813", [1403636579.763, 1403636579.813]),
        ("0\n50000000", [0, 0.05]),
        ("0.000000e+00\n1.036e-01", [0, 0.1036]),
        ("Time [ms]\n0\n33", [0, 0.033]),
        ("frame,time_us\n0,0\n1,33333", [0, 0.033333]),
        ("1.5 rgb/a.png\n1.6 rgb/b.png", [1.5, 1.6]),
        ("2011-09-26 13:02:25.961661696\n2011-09-26 13:02:26.064785152", [1317042145.961661696, 1317042146.064785152]),
    ],
)
def test_units_of_time(saved, text, seconds):
    np.testing.assert_allclose(read_times(saved(text)), seconds, rtol=0, atol=3e-7)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_times, "0\n33\n67", "leaves their unit open"),
        (read_times, "0,0\n0,1", "line 1: more than one number"),
        (read_times, "0.1\nnan", "line 2: the stamp is not a finite"),
        (read_times, "0.1\n0.2\nO.3", "line 3: 'O.3' is not a number"),
        (read_times, "", "no line that starts with a number"),
        (read_times, "0.1\n0.2".encode("utf-16-le").decode(), "not UTF-8"),
        (trajectory, TUM[:-30], "line 12: 6 values, but line 1 has 8"),
        (trajectory, "1 2 3 4 5", "TUM files have 8"),
        (trajectory, "0 0 0 0 1 2 3 4", "quaternion's length"),
        (trajectory, " ".join("1" * 12), "not a 3 x 4 pose"),
        (trajectory, "1 0 0 0 0 1 0 0 0 0 1 0", "1 poses without stamps, but there are 12 frames"),
        (calibration, "camera_matrix: [1, 2", "not valid YAML"),
        (calibration, "image_width: 160", "needs a camera_matrix"),
        (calibration, ros_calibration().replace("130.0", "0.0"), "positive"),
        (calibration, ros_calibration().replace(".", ","), "needs a camera_matrix"),
        (calibration, KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (calibration, ORB_SLAM.replace("79", "319"), "does not suit these 160x120 images"),
        (read_settings, "camera_hieght: 1", "did you mean camera_height"),
        (read_settings, "camera_height: 0,5", "takes a number, not '0,5'"),
        (read_settings, "format: 2", "update fvo_ros"),
    ],
)
def test_faults_name_their_cause(saved, read, text, cause):
    with pytest.raises(FvoError, match=cause):
        read(saved(text))


def test_lost_repeated_and_unordered_poses_are_tidied(saved):
    lines = [*TUM.splitlines()[::-1], TUM.splitlines()[3], "1700000000.01 nan nan nan 0 0 0 1", "1700000001" + " 0" * 7]
    assert_is_the_trajectory(trajectory(saved("\n".join(lines))))


@pytest.mark.parametrize("seed", range(3))
def test_evo_and_we_read_what_we_write(tmp_path, seed):
    written = Trajectory(STAMPS, random_walk(seed, len(STAMPS), turn=2))
    for write, evo_read in (
        (write_tum, file_interface.read_tum_trajectory_file),
        (write_kitti, file_interface.read_kitti_poses_file),
    ):
        write(tmp_path / "poses", written)
        np.testing.assert_allclose(evo_read(tmp_path / "poses").poses_se3, written.poses, atol=1e-7)
        np.testing.assert_allclose(trajectory(tmp_path / "poses").poses, written.poses, atol=1e-7)


def test_poses_are_interpolated_but_not_across_gaps_or_past_the_ends():
    stamps = np.r_[0:1:0.02, 2:3:0.02]
    spin = np.array([0, 0, 1, 0, 0, 2.0])
    poses, found = Trajectory(stamps, se3_exp(np.outer(stamps, spin))).at([-0.1, -0.005, 0.51, 1.5, 2.333, 3.1])
    assert found.tolist() == [False, True, True, False, True, False]
    np.testing.assert_allclose(poses[[2, 4]], se3_exp(np.outer([0.51, 2.333], spin)), atol=1e-9)


@pytest.mark.parametrize("form", SAVED)
def test_yaml_as_people_save_it(saved, form):
    assert calibration(saved(SAVED[form](ros_calibration()))).camera == CAMERA
    assert calibration(saved(SAVED[form](ORB_SLAM))).camera == CAMERA
    wanted = {"camera_height": 0.5, "model": "2024", "window_step": 2}, {"topic": "/camera/image"}
    assert read_settings(saved(SAVED[form](SETTINGS))) == wanted


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_files_that_opencv_writes(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 160)
    storage.write("image_height", 120)
    storage.write("cameraMatrix", CAMERA.matrix)
    storage.write("distCoeffs", np.array([CAMERA.distortion]))
    storage.release()
    assert calibration(path).camera == CAMERA


def test_an_echoed_camera_info_and_its_rectified_part(saved):
    info = {"width": 160, "height": 120, "d": CAMERA.distortion, "k": CAMERA.matrix.ravel().tolist()}
    path = saved(json.dumps(info | {"p": [100, 0, 80, 0, 0, 100, 60, 0, 0, 0, 1, 0]}) + "\n---\n")
    assert calibration(path, "/camera/image_raw").camera == CAMERA
    assert calibration(path, "/camera/image_rect").camera == Camera(160, 120, 100, 100, 80, 60)


def test_kalibr_picks_the_camera_by_topic(saved):
    left = calibration(saved(KALIBR), "/left/image_raw/compressed")
    assert astuple(left.camera) == (160, 120, 130, 131, 79, 60.5, (0.02, -0.01, 0.001, 0), "plumb_bob")
    assert left.body_from_camera[0, 3] == -0.1
    assert calibration(saved(KALIBR), "/right/image_raw").camera.lens == "equidistant"
    with pytest.raises(InputError, match="none of its cameras has the rostopic /rear/image"):
        calibration(saved(KALIBR), "/rear/image")


def test_the_nodes_parameters_are_settings(saved):
    text = "ekf:\n  ros__parameters:\n    frequency: 30\n/**:\n  ros__parameters:\n    planar: true\n    scale: 1.2\n"
    assert read_settings(saved(text)) == ({"scale": 1.2}, {})
    read_settings(Path(__file__).parents[1] / "config" / "fvo.yaml")
    with pytest.raises(SettingsError, match="no parameters for a node named fvo"):
        read_settings(saved(text.replace("/**", "amcl")))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_times, "0.1\n0.2\n0.3\n"),
        (trajectory, TUM),
        (calibration, ros_calibration()),
        (calibration, KALIBR),
        (read_settings, SETTINGS),
    ],
    ids=["times", "tum", "ros", "kalibr", "settings"],
)
def test_a_mangled_file_is_read_or_refused_and_never_crashes(saved, read, text):
    dice, refused = np.random.default_rng(0), 0
    for _ in range(150):
        start = dice.integers(len(text))
        noise = dice.choice(["", "\n", ",", ": ", "-", "e999", "[", "]", "nan", " ", "{", "&", "_", "#"])
        with contextlib.suppress(FvoError):
            refused += 1
            read(saved(text[:start] + noise + text[start + dice.integers(6) :]))
            refused -= 1
    assert 0 < refused < 150
