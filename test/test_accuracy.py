"""The odometry on real footage."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from fvo_ros import State, VisualOdometry
from fvo_ros.cli.main import main
from fvo_ros.geometry import from_quaternion, inverse, rigid
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import angles, ate, motions

# The network alone, with a window per frame: unaligned and Sim(3)-aligned error in metres (docs/accuracy.md).
BASELINE = {
    "tum_fr1_desk": (0.153, 0.098),
    "tum_fr1_xyz": (0.144, 0.051),
    "7scenes_redkitchen": (0.202, 0.106),
    "euroc_mh01_0100-0699": (0.127, 0.037),
    "kitti_03": (11.68, 1.165),
    "kitti_00_0000-0199": (2.82, 0.312),
    "kitti_raw_0095": (1.08, 0.755),
}


@pytest.mark.parametrize("name", BASELINE)
def test_errors_are_within_a_tenth_of_the_baseline_or_better(footage, tmp_path, name):
    assert main(["run", str(footage / name), "-o", str(tmp_path / "out")]) == 0
    rows = np.loadtxt(tmp_path / "out/trajectory.txt"), np.loadtxt(footage / name / "groundtruth.txt")
    poses, truth = (rigid(from_quaternion(table[:, 4:]), table[:, 1:4]) for table in rows)
    unaligned, aligned = BASELINE[name]
    assert ate(poses, truth, "none") < 1.1 * unaligned
    assert ate(poses, truth, "sim3") < 1.1 * aligned


@pytest.mark.parametrize(("last", "then"), [(184, 191), (195, 199), (196, 200), (197, 200)])
def test_a_blurred_turn_of_up_to_20_degrees_is_followed_across_dropped_frames(footage, last, then):
    recording = open_recording(footage / "tum_fr1_desk")
    frames = list(islice(recording.frames(grey=True), last - 15, then + 1))
    odometry = VisualOdometry(recording.camera)
    *_, before, after = (odometry.track(image, stamp) for stamp, image in frames[:16] + frames[-1:])
    truth = motions(recording.ground_truth().at(np.array([before.stamp, after.stamp]))[0])
    assert after.state == State.TRACKING and "too far" in after.reason
    assert angles(inverse(truth) @ inverse(before.pose) @ after.pose) < 0.25 * angles(truth)


@pytest.mark.parametrize(("name", "first", "last"), [("kitti_03", 0, 450), ("kitti_raw_0095", 130, 190)])
def test_a_right_calibration_outlasts_the_decoders_guesses_on_a_straight_road(footage, name, first, last):
    recording = open_recording(footage / name)
    left, c = recording.camera.width * 3 // 10, recording.camera
    odometry = VisualOdometry(c.cropped(left, 0, c.width - 2 * left, c.height), camera_height=recording.height)
    for stamp, image in islice(recording.frames(grey=True), first, last):
        odometry.track(image[:, left:-left], stamp)
    assert odometry.status().focal_source == "calibration"


def test_a_wrong_calibration_is_doubted_on_a_straight_road(footage):
    recording = open_recording(footage / "kitti_03")
    c = recording.camera
    odometry = VisualOdometry(replace(c, fx=1.4 * c.fx, fy=1.4 * c.fy), camera_height=recording.height)
    for stamp, image in islice(recording.frames(grey=True), 200, 330):
        odometry.track(image, stamp)
    assert any("calibration" in warning for warning in odometry.status().warnings)
