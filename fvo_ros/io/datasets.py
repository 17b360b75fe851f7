"""Public data sets as their publishers lay them out. Each function returns None for a path that is not its kind."""

import re
import struct
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.geometry import inverse, rigid, so3_exp
from fvo_ros.io.media import IMAGES, Images, Video, files_in, stamps_in_names
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Recording
from fvo_ros.io.tables import read_table
from fvo_ros.io.trajectories import Trajectory, by_frame, quaternion_poses

KITTI_HEIGHT = 1.65
_FREIBURG = {
    "1": Camera(
        640, 480, 517.306408, 516.469215, 318.64304, 255.313989, (0.262383, -0.953104, -0.005358, 0.002628, 1.163314)
    ),
    "2": Camera(
        640, 480, 520.90862, 521.007327, 325.141442, 249.701764, (0.231222, -0.784899, -0.003257, -0.000105, 0.917205)
    ),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}
# Optical axes as seen from TartanAir's, which are x forward, y right, z down.
_NED_FROM_OPTICAL = rigid(np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]), 0)


def _images_folder(path: Path, options: ReadOptions, *names: str) -> Path | None:
    """The first of `names` that is there, or the one that the options ask for."""
    there = [name for name in names if (path / name).is_dir()]
    if there and options.topic and options.topic not in there:
        raise InputError(f"{path} has no images called {options.topic}: --topic is one of {', '.join(there)}")
    return path / (options.topic or there[0]) if there else None


def _listed(path: Path, options: ReadOptions, index: Path, folder: Path) -> Images:
    """From lines of a stamp and a file's name."""
    table = read_table(index)
    if len(table.rows[0]) != 2:
        raise table.fault(0, "expected a stamp and an image's name")
    return Images(path, options, [folder / row[1] for row in table.rows], table.stamps())


def _matrix(path: Path) -> np.ndarray:
    matrix = read_table(path).numbers()
    if matrix.shape != (4, 4):
        raise InputError(f"{path} does not hold a 4 x 4 matrix")
    return matrix


def _per_frame(recording: Recording, poses: Callable[[], np.ndarray], source: Path) -> None:
    if source.exists():
        recording.own_truth = lambda: by_frame(poses(), recording.stamps(), source)


def _pose_files(recording: Images, files: Iterable[Path]) -> None:
    paths = list(files)
    _per_frame(recording, lambda: np.array([_matrix(path) for path in paths]), paths[0])


def tum(path: Path, options: ReadOptions) -> Recording | None:
    if not (path / "rgb.txt").is_file():
        return None
    recording = _listed(path, options, path / "rgb.txt", path)
    # The sequences come without calibration, and name the camera that took them.
    kinect = re.search(r"(?:freiburg|fr)([123])_", path.resolve().name)
    recording.camera = _FREIBURG[kinect[1]] if kinect else None
    recording.find_truth(path / "groundtruth.txt")
    return recording


def kitti(path: Path, options: ReadOptions) -> Recording | None:
    folder = _images_folder(path, options, "image_0", "image_2", "image_1", "image_3")
    if not folder or not (path / "times.txt").is_file():
        return None
    recording = Images(path, options, files_in(folder, IMAGES), path / "times.txt")
    recording.height = KITTI_HEIGHT
    recording.calibrate(path / "calib.txt")
    here = path.resolve()
    recording.truth_frame = "camera" if recording.body_from_camera is None else "body"
    for poses in (here.parent.parent / "poses" / f"{here.name}.txt", path / "poses.txt", path / f"{here.name}.txt"):
        recording.find_truth(poses)
    return recording


def euroc(path: Path, options: ReadOptions) -> Recording | None:
    root = path / "mav0" if (path / "mav0").is_dir() else path
    folder = _images_folder(root, options, "cam0", "cam1")
    if not folder or not (folder / "data.csv").is_file():
        return None
    recording = _listed(path, options, folder / "data.csv", folder / "data")
    recording.source = folder.name
    if (folder / "sensor.yaml").is_file():
        recording.calibrate(folder / "sensor.yaml")
    recording.find_truth(root / "state_groundtruth_estimate0" / "data.csv")
    return recording


def tartanair(path: Path, options: ReadOptions) -> Recording | None:
    folder = _images_folder(path, options, "image_left", "image_right", "image_lcam_front", "image_rcam_front")
    if not folder:
        return None
    recording = Images(path, options, files_in(folder, IMAGES), 10.0)
    recording.camera = Camera.from_field_of_view(*recording.size(), 90)
    file = path / f"{folder.name.replace('image', 'pose')}.txt"

    def poses() -> np.ndarray:
        table = read_table(file)
        if len(table.rows[0]) != 7:
            raise table.fault(0, "expected x y z qx qy qz qw")
        return quaternion_poses(table, list(range(7))) @ _NED_FROM_OPTICAL

    _per_frame(recording, poses, file)
    return recording


def scannet(path: Path, options: ReadOptions) -> Recording | None:
    """As ScanNet's SensReader exports a scan. Names count frames at 30 Hz, so thinned exports keep their time."""
    if not ((path / "color").is_dir() and (path / "pose").is_dir()):
        return None
    files = files_in(path / "color", IMAGES, "[0-9]*")
    recording = Images(path, options, files, np.array([int(re.split(r"\D", file.name)[0]) for file in files]) / 30)
    if (intrinsics := path / "intrinsic" / "intrinsic_color.txt").is_file():
        matrix = _matrix(intrinsics)[:3].ravel().tolist()
        # The export may shrink the images, and leaves the intrinsics at one of the two recorded sizes.
        camera = Camera.from_matrix(*((1296, 968) if matrix[2] > 480 else (640, 480)), matrix)
        recording.camera = camera.resized(*recording.size())
    _pose_files(recording, (path / "pose" / f"{file.stem}.txt" for file in files))
    return recording


class _Sens(Images):
    """A scan as ScanNet distributes it: a header, then for each frame a pose, a JPEG and a depth image."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._spans, poses = [], []
        with path.open("rb") as file:

            def take(form: str) -> tuple:
                return struct.unpack(form, file.read(struct.calcsize(form)))

            try:
                version, name_bytes = take("<IQ")
                file.seek(name_bytes, 1)
                *matrices, _, _, width, height, _, _, _, count = take("<64f2i4IfQ")
                for _ in range(count):
                    *pose, _, _, colour_bytes, depth_bytes = take("<16f4Q")
                    poses.append(pose)
                    self._spans.append((file.tell(), min(colour_bytes, 1 << 28)))
                    file.seek(colour_bytes + depth_bytes, 1)
            except (struct.error, ValueError, OSError):
                version = None
        if version != 4:
            raise InputError(f"{path} is not a whole ScanNet scan of version 4")
        super().__init__(path, options, [path] * count, 30.0)
        self.camera = Camera.from_matrix(width, height, matrices[:12])
        _per_frame(self, lambda: np.array(poses), path)

    def encoded(self, index: int) -> bytes:
        start, length = self._spans[index]
        return np.fromfile(self.files[index], np.uint8, length, offset=start).tobytes()


def scannet_scan(path: Path, options: ReadOptions) -> Recording | None:
    scans = [path] if path.suffix == ".sens" else files_in(path, (".sens",))
    return _Sens(scans[0], options) if len(scans) == 1 else None


def seven_scenes(path: Path, options: ReadOptions) -> Recording | None:
    files = files_in(path, IMAGES, "frame-*.color.*")
    if not files:
        return None
    recording = Images(path, options, files, 30.0)
    # The publishers give only the depth camera's focal length, 585. This is the Kinect's usual one for colour.
    recording.camera = Camera(640, 480, 525, 525, 320, 240)
    _pose_files(recording, (file.with_name(f"{file.name.split('.')[0]}.pose.txt") for file in files))
    return recording


def arkitscenes(path: Path, options: ReadOptions) -> Recording | None:
    root = next(path.glob("*_frames"), path)
    folder = _images_folder(root, options, "vga_wide", "lowres_wide")
    if not folder:
        return None
    files = files_in(folder, IMAGES)
    recording = Images(path, options, files, stamps_in_names(files) if files else None)
    if pincams := files_in(root / f"{folder.name}_intrinsics", (".pincam",)):
        values = read_table(pincams[len(pincams) // 2]).numbers().ravel().tolist()
        if len(values) != 6:
            raise InputError(f"the files in {pincams[0].parent} do not hold width height fx fy cx cy")
        recording.camera = Camera(int(values[0]), int(values[1]), *values[2:])

    def truth() -> Trajectory:
        table = read_table(root / "lowres_wide.traj")
        if len(table.rows[0]) != 7:
            raise table.fault(0, "expected a stamp, a rotation vector and a translation")
        rows = table.numbers()
        return Trajectory.tidy(rows[:, 0], inverse(rigid(so3_exp(rows[:, 1:4]), rows[:, 4:])))

    if (root / "lowres_wide.traj").is_file():
        recording.own_truth = truth
    return recording


def video_with_poses(path: Path, options: ReadOptions) -> Recording | None:
    """The layout that the method's authors train on."""
    if not ((path / "video.mp4").is_file() and (path / "poses.npz").is_file()):
        return None
    recording = Video(path, options, path / "video.mp4")

    def poses() -> np.ndarray:
        try:
            with np.load(path / "poses.npz") as arrays:
                return arrays["poses"].reshape(-1, 4, 4)
        except (KeyError, ValueError, EOFError, zipfile.BadZipFile):
            raise InputError(f"{path / 'poses.npz'} does not hold an array 'poses' of 4 x 4 matrices") from None

    _per_frame(recording, poses, path / "poses.npz")
    return recording


LAYOUTS = {
    "TUM RGB-D": tum,
    "KITTI odometry": kitti,
    "EuRoC": euroc,
    "TartanAir": tartanair,
    "ScanNet export": scannet,
    "ScanNet scan": scannet_scan,
    "7-Scenes": seven_scenes,
    "ARKitScenes": arkitscenes,
    "video with poses": video_with_poses,
}
