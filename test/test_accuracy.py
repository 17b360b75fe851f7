"""`fvo run` on real footage."""

import numpy as np
import pytest

from fvo_ros.cli.main import main
from fvo_ros.geometry import from_quaternion, rigid
from fvo_ros.metrics import ate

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
