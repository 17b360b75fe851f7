"""Small recordings with known contents."""

import cv2
import numpy as np
import yaml

from fvo_ros.camera import Camera
from fvo_ros.geometry import BODY_FROM_OPTICAL, rigid, se3_exp, so3_exp
from fvo_ros.io import compose
from fvo_ros.io.bag_writer import CAMERA_FRAME, write_bag
from fvo_ros.io.trajectories import Trajectory, write_tum

COUNT = 12
CAMERA = Camera(160, 120, 130.0, 131.0, 79.0, 60.5, (0.02, -0.01, 0.001, 0.0, 0.0))
# Ahead of the base, half a metre up, and looking a little left and down.
MOUNT = rigid(so3_exp(np.array([0, 0.1, 0.3])), (0.3, 0.1, 0.5)) @ BODY_FROM_OPTICAL
STAMPS = np.array([float(f"{1700000000 + i / 20:.2f}") for i in range(COUNT)])
BASE_POSES = se3_exp(np.array([2, -1, 0, 0, 0, 0.7])) @ se3_exp(np.outer(range(COUNT), [0.03, 0, 0, 0, 0, 0.01]))
POSES = BASE_POSES @ MOUNT


def _approach():
    wall = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    wall = cv2.resize(wall, (CAMERA.width, CAMERA.height), interpolation=cv2.INTER_CUBIC)
    zooms = (cv2.getRotationMatrix2D((90, 60), 0, 1 + i / 70) for i in range(COUNT))
    return [cv2.warpAffine(wall, zoom, (CAMERA.width, CAMERA.height)) for zoom in zooms]


IMAGES = _approach()
SHOTS = list(zip(STAMPS, IMAGES, POSES))


def random_walk(seed, count, step=0.05, turn=0.02):
    moves = np.random.default_rng(seed).normal([0, 0, step, 0, 0, 0], [step / 3] * 3 + [turn] * 3, (count, 6))
    poses = [np.eye(4)]
    for move in se3_exp(moves[1:]):
        poses.append(poses[-1] @ move)
    return np.array(poses)


def ros_calibration(camera=CAMERA):
    return yaml.safe_dump(
        {
            "image_width": camera.width,
            "image_height": camera.height,
            "camera_matrix": {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()},
            "distortion_model": camera.lens,
            "distortion_coefficients": {"rows": 1, "cols": 5, "data": list(camera.distortion)},
        },
        default_flow_style=None,
    )


def write_images(folder, names, images=IMAGES):
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in zip(names, images):
        cv2.imwrite(str(folder / name), image[..., ::-1])


def write_folder(folder):
    """PNG files that are not zero-padded, with times, calibration, height and ground truth."""
    write_images(folder, [f"frame{i}.png" for i in range(COUNT)])
    (folder / "times.txt").write_text("".join(f"{stamp:.2f}\n" for stamp in STAMPS))
    (folder / "camera.yaml").write_text(ros_calibration())
    (folder / "source.json").write_text('{"camera_height_m": 0.5}')
    write_tum(folder / "groundtruth.txt", Trajectory(STAMPS, POSES))
    return folder


def write_video(path, fps=20):
    path.parent.mkdir(exist_ok=True)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), fps, (CAMERA.width, CAMERA.height))
    for image in IMAGES:
        video.write(image[..., ::-1].copy())
    video.release()
    return path


def write_robot_bag(path, more=lambda index, stamp: (), topic="/camera/image_raw", mounted=True, stamps=STAMPS):
    """Images and the mount. `more` gives the other (topic, message) pairs of each frame."""
    with write_bag(path) as write:
        if mounted:
            edges = [("base_link", "base_footprint", np.eye(4)), ("base_link", CAMERA_FRAME, MOUNT)]
            write("/tf_static", STAMPS[0], compose.transforms(STAMPS[0], edges))
        for index, (received, stamp, image) in enumerate(zip(STAMPS, stamps, IMAGES)):
            for name, message in more(index, stamp):
                write(name, received, message)
            write(topic, received, compose.image(stamp, CAMERA_FRAME, image))
    return path


def assert_holds_the_frames(recording, stamps=STAMPS):
    frames = list(recording.frames())
    assert recording.count == len(frames) == COUNT
    np.testing.assert_allclose([frame.stamp for frame in frames], stamps, rtol=0, atol=1e-6)
    np.testing.assert_array_equal([frame.image for frame in frames], IMAGES)


def assert_knows_the_truth(recording):
    poses, found = recording.ground_truth().at(recording.stamps())
    assert found.all()
    np.testing.assert_allclose(poses, POSES, atol=1e-5)
