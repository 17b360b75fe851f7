"""Folders, videos and data sets in their publishers' layouts."""

import struct

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support_bench import (
    CAMERA,
    COUNT,
    IMAGES,
    POSES,
    STAMPS,
    assert_holds_the_frames,
    assert_knows_the_truth,
    write_folder,
    write_images,
    write_video,
)

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.geometry import inverse, rigid, se3_exp
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.io.trajectories import Trajectory, write_kitti, write_tum

PINHOLE = Camera(160, 120, 130, 131, 79, 60.5)
NANOSECONDS = [1700000000 * 10**9 + i * 50_000_000 for i in range(COUNT)]
PADDED = [f"{i:06}.png" for i in range(COUNT)]


def at_rate(fps):
    return np.arange(COUNT) / fps


def quaternions(poses):
    return Rotation.from_matrix(poses[:, :3, :3]).as_quat()


def test_a_folder_of_images_with_what_lies_beside_them(tmp_path):
    (write_folder(tmp_path) / "._frame1.png").write_bytes(b"macOS")
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording)
    assert_knows_the_truth(recording)
    assert (recording.camera, recording.height) == (CAMERA, 0.5)


def test_the_mask_beside_the_frames_is_no_frame(tmp_path):
    write_images(write_folder(tmp_path), ["mask.png"])
    assert_holds_the_frames(open_recording(tmp_path))


@pytest.mark.parametrize("names", [NANOSECONDS, [f"left_{stamp}" for stamp in STAMPS]])
def test_stamps_in_file_names(tmp_path, names):
    write_images(tmp_path, [f"{name}.png" for name in names])
    assert_holds_the_frames(open_recording(tmp_path))


def test_a_rate_is_never_guessed(tmp_path):
    write_images(tmp_path, PADDED)
    with pytest.raises(InputError, match="give --fps"):
        open_recording(tmp_path)
    assert_holds_the_frames(open_recording(tmp_path, ReadOptions(fps=5)), at_rate(5))


def test_stamps_must_number_the_frames(tmp_path):
    (write_folder(tmp_path) / "frame3.png").unlink()
    with pytest.raises(InputError, match="has 12 stamps, but there are 11 frames"):
        open_recording(tmp_path)


def test_a_corrupt_image_costs_only_its_own_frame(tmp_path):
    (write_folder(tmp_path) / "frame3.png").write_bytes(b"")
    recording = open_recording(tmp_path)
    assert [frame.stamp for frame in recording.frames()] == np.delete(STAMPS, 3).tolist()
    assert recording.skipped == 1
    assert "frame3.png" in recording.warnings[0]


def test_a_video_has_its_own_times_and_rgb_order(tmp_path):
    video = write_video(tmp_path / "clip.mp4", fps=25)
    frames = list(open_recording(video).frames())
    np.testing.assert_allclose([frame.stamp for frame in frames], at_rate(25))
    assert np.corrcoef(frames[5].image.ravel(), IMAGES[5].ravel())[0, 1] > 0.9
    np.testing.assert_allclose(open_recording(video, ReadOptions(fps=10)).stamps(), at_rate(10))


def test_a_video_with_poses(tmp_path):
    write_video(tmp_path / "video.mp4")
    np.savez(tmp_path / "poses.npz", poses=POSES)
    assert_knows_the_truth(open_recording(tmp_path))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("clip.mp4", "cannot be read as a video"),
        ("notes.txt", "is not a bag"),
        ("a.mcap", "not an MCAP file"),
        ("a.db3", "not a database"),
        ("a.bag", "cut short or damaged"),
        ("a.sens", "not a whole ScanNet scan"),
    ],
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, cause):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path / name)


def test_tum_rgbd(tmp_path):
    folder, names = tmp_path / "rgbd_dataset_freiburg2_xyz", [f"rgb/{stamp:.6f}.png" for stamp in STAMPS]
    (folder / "rgb").mkdir(parents=True)
    write_images(folder, names)
    listed = "".join(f"{stamp:.6f} {name}\n" for stamp, name in zip(STAMPS, names))
    (folder / "rgb.txt").write_text(f"# color images\n# file: 'xyz.bag'\n# timestamp filename\n{listed}")
    write_tum(folder / "groundtruth.txt", Trajectory(STAMPS, POSES))
    recording = open_recording(folder)
    assert_holds_the_frames(recording)
    assert_knows_the_truth(recording)
    assert recording.camera.fx == pytest.approx(520.9, abs=0.05)


@pytest.mark.parametrize(("camera", "right"), [(0, 0), (2, -0.06)])
def test_kitti_whose_poses_are_camera_zeros(tmp_path, camera, right):
    folder = tmp_path / "sequences" / "07"
    write_images(folder / f"image_{camera}", PADDED)
    np.savetxt(folder / "times.txt", at_rate(10), "%e")
    projections = [np.c_[PINHOLE.matrix, [-130 * x, 0, 0]].ravel() for x in (0, 0.54, -0.06, 0.48)]
    (folder / "calib.txt").write_text("".join(f"P{i}: {' '.join(map(str, p))}\n" for i, p in enumerate(projections)))
    (tmp_path / "poses").mkdir()
    write_kitti(tmp_path / "poses" / "07.txt", Trajectory(STAMPS, POSES @ rigid(np.eye(3), (-right, 0, 0))))
    recording = open_recording(folder)
    assert_holds_the_frames(recording, at_rate(10))
    assert_knows_the_truth(recording)
    assert_knows_the_truth(open_recording(folder, ReadOptions(ground_truth=tmp_path / "poses" / "07.txt")))
    assert (recording.camera, recording.height) == (PINHOLE, 1.65)


def test_euroc_whose_poses_are_the_imus(tmp_path):
    camera, truth = tmp_path / "mav0" / "cam0", tmp_path / "mav0" / "state_groundtruth_estimate0"
    write_images(camera / "data", [f"{stamp}.png" for stamp in NANOSECONDS])
    (camera / "data.csv").write_text("#timestamp [ns],filename\r\n" + "".join(f"{t},{t}.png\r\n" for t in NANOSECONDS))
    body_from_camera = se3_exp(np.array([-0.02, -0.06, 0.01, 0, 0.02, 1.55]))
    (camera / "sensor.yaml").write_text(
        f"sensor_type: camera\nT_BS:\n  cols: 4\n  rows: 4\n  data: {body_from_camera.ravel().tolist()}\n"
        "resolution: [160, 120]\ncamera_model: pinhole\nintrinsics: [130, 131, 79, 60.5] #fu, fv, cu, cv\n"
        "distortion_model: radial-tangential\ndistortion_coefficients: [-0.28, 0.07, 0.0002, 1.8e-05]\n"
    )
    body = POSES @ inverse(body_from_camera)
    rows = np.c_[body[:, :3, 3], np.roll(quaternions(body), 1, axis=1), np.zeros((COUNT, 9))]
    truth.mkdir()
    (truth / "data.csv").write_text(
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"
        + ", b_a_RS_S_x [m s^-2]" * 9
        + "".join(f"\n{stamp},{','.join(map(str, row))}" for stamp, row in zip(NANOSECONDS, rows))
    )
    for path in (tmp_path, tmp_path / "mav0"):
        recording = open_recording(path)
        assert_holds_the_frames(recording)
        assert_knows_the_truth(recording)
        assert recording.camera.distortion == (-0.28, 0.07, 0.0002, 1.8e-5)


@pytest.mark.parametrize("side", ["left", "lcam_front"])
def test_tartanair_whose_axes_are_forward_right_down(tmp_path, side):
    write_images(tmp_path / f"image_{side}", [f"{i:06}_{side}.png" for i in range(COUNT)])
    ned = POSES[:, :, [2, 0, 1, 3]]
    np.savetxt(tmp_path / f"pose_{side}.txt", np.c_[ned[:, :3, 3], quaternions(ned)])
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording, at_rate(10))
    assert_knows_the_truth(recording)
    assert recording.camera.fx == pytest.approx(80)


def test_a_thinned_and_shrunk_scannet_export_with_a_lost_pose(tmp_path):
    write_images(tmp_path / "color", [f"{5 * i}.png" for i in range(COUNT)])
    for name in ("pose", "intrinsic"):
        (tmp_path / name).mkdir()
    for i, pose in enumerate(POSES):
        np.savetxt(tmp_path / "pose" / f"{5 * i}.txt", pose, "%f")
    intrinsics = rigid(np.array([[1170, 0, 647.5], [0, 1170, 483.5], [0, 0, 1]]), 0)
    np.savetxt(tmp_path / "intrinsic" / "intrinsic_color.txt", intrinsics, "%f")
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording, at_rate(6))
    assert_knows_the_truth(recording)
    assert (recording.camera.fx, recording.camera.cx) == pytest.approx((1170 * 160 / 1296, 79.5))
    np.savetxt(tmp_path / "pose" / "10.txt", np.full((4, 4), -np.inf), "%f")
    assert len(recording.ground_truth()) == COUNT - 1


def test_a_scannet_scan(tmp_path):
    matrices = [rigid(PINHOLE.matrix, 0), *[np.eye(4)] * 3]
    scan = struct.pack("<IQ6s64f2i4IfQ", 4, 6, b"sensor", *np.ravel(matrices), 1, 1, 160, 120, 64, 48, 1000, COUNT)
    for image, pose in zip(IMAGES, POSES):
        colour = cv2.imencode(".png", image[..., ::-1])[1].tobytes()
        scan += struct.pack("<16f4Q", *pose.ravel(), 0, 0, len(colour), 5) + colour + b"depth"
    (tmp_path / "scene0000_00.sens").write_bytes(scan)
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording, at_rate(30))
    assert_knows_the_truth(recording)
    assert recording.camera == PINHOLE


def test_seven_scenes_whose_depth_images_lie_among_the_frames(tmp_path):
    for kind in ("color", "depth"):
        write_images(tmp_path, [f"frame-{i:06}.{kind}.png" for i in range(COUNT)])
    for i, pose in enumerate(POSES):
        np.savetxt(tmp_path / f"frame-{i:06}.pose.txt", pose, delimiter="\t ", newline="\t\r\n")
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording, at_rate(30))
    assert_knows_the_truth(recording)


@pytest.mark.parametrize("inner", ["", "40753679_frames"])
def test_arkitscenes_whose_poses_are_inverted(tmp_path, inner):
    root, stamps = tmp_path / inner, 999.8 + at_rate(10)
    write_images(root / "lowres_wide", [f"40753679_{stamp:.3f}.png" for stamp in stamps])
    (root / "lowres_wide_intrinsics").mkdir()
    (root / "lowres_wide_intrinsics" / "40753679_999.800.pincam").write_text("160 120 130 131 79 60.5")
    back = inverse(POSES)
    np.savetxt(
        root / "lowres_wide.traj", np.c_[stamps, Rotation.from_matrix(back[:, :3, :3]).as_rotvec(), back[:, :3, 3]]
    )
    recording = open_recording(tmp_path)
    assert_holds_the_frames(recording, stamps)
    assert_knows_the_truth(recording)
    assert recording.camera == PINHOLE
