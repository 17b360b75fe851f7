"""Recordings with poses, read once into a model's input images on disk, and the windows drawn from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from fvo_ros.errors import InputError
from fvo_ros.geometry import inverse
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Recording
from fvo_ros.io.sources import open_recording
from fvo_ros.io.trajectories import Trajectory
from fvo_ros.metrics import distances
from fvo_ros.model.spec import FRAMES, PAIRS, CameraVector, Spec
from fvo_ros.odometry.estimate import State
from fvo_ros.odometry.flow import CELLS
from fvo_ros.odometry.intake import Intake
from fvo_ros.odometry.visual_odometry import VisualOdometry
from fvo_ros.settings import Settings
from fvo_ros.training.scenes.dice import Dice

_LONGEST_PAIR = 0.41  # seconds: with a longer stride, frames of a vehicle no longer overlap enough to match
_LEAST_PATH = 0.1  # metres
_BODY_FRAMES = 60  # of motion, in which the odometry is to find the robot's body
_INDEX = "index.npy"

_FRAME = np.dtype(
    [
        ("stamp", "f8"),
        ("pose", "f8", (4, 4)),
        ("camera", "f4", (7,)),  # a CameraVector without its seconds
        ("masked", "f2", (CELLS, CELLS)),  # each cell's share that shows the robot
        ("stretch", "i4"),  # frames of one stretch follow each other without a break
    ]
)


@dataclass(frozen=True)
class Source:
    """A recording whose frames before `split` are for training, and the rest for scoring."""

    recording: Recording
    truth: Trajectory
    split: float  # a stamp
    height: float  # metres; 0 is unknown

    @classmethod
    def open(cls, path: Path, options: ReadOptions, spec: Spec, held_out: float, height: float | None) -> "Source":
        """A height of None takes the recording's own."""
        recording = open_recording(path, options)
        if spec.matches and not recording.camera:
            raise InputError(f"{path} has no calibration, which training this model needs: give --camera")
        if not (truth := recording.ground_truth()):
            raise InputError(f"{path} has no poses to learn from: name their topic or file with --ground-truth")
        stamps = np.unique(recording.stamps())
        poses, found = truth.at(stamps)
        if found.sum() < 2 * FRAMES:
            raise InputError(f"only {found.sum()} frames of {path} have a pose: are both stamped by the same clock?")
        # By distance, since a robot often stands still at the end, where any model would score well.
        along = distances(poses[found])
        if along[-1] < _LEAST_PATH:
            raise InputError(f"the camera moves only {along[-1]:.2g} m in {path}: record a drive")
        split = stamps[found][min(np.searchsorted(along, (1 - held_out) * along[-1]), len(along) - FRAMES)]
        if (stamps[found] < split).sum() < FRAMES:
            raise InputError(f"{path} leaves under {FRAMES} frames to learn from: record for longer, or hold out less")
        return cls(recording, truth, split, recording.height if height is None else height)

    def set_up(self, odometry: VisualOdometry) -> None:
        odometry.reset()
        odometry.set_camera(self.recording.camera if odometry.spec.matches else None)
        odometry.set_mount(self.height, self.recording.rotation)

    def masked(self, odometry: VisualOdometry) -> np.ndarray:
        """The cells that the odometry hides from the decoder, which must learn on what it will see."""
        self.set_up(odometry)
        frames = self.recording.frames(True, odometry.settings.bit_depth)
        moving = (frame for frame in frames if odometry.track(frame.image, frame.stamp).state == State.TRACKING)
        next(islice(moving, _BODY_FRAMES, None), None)
        view = odometry.view()
        body = view.body if view and view.body is not None else np.zeros((CELLS, CELLS))
        return cv2.resize(body.astype(np.float32), (CELLS, CELLS), interpolation=cv2.INTER_AREA)

    def prepared(self, spec: Spec, settings: Settings) -> Iterator[tuple[np.ndarray, float, np.ndarray, tuple]]:
        """Each training frame that has a pose: the model's input, its stamp, its upright pose and its camera."""
        recording, intake, last = self.recording, Intake(spec, settings), -np.inf
        intake.camera, intake.mount_rotation = recording.camera, recording.rotation
        frames = recording.frames(spec.matches, settings.bit_depth)
        for stamp, image in takewhile(lambda frame: frame.stamp < self.split, frames):
            (pose,), (found,) = self.truth.at([stamp])
            if found and stamp > last:
                frame, last = intake.prepare(image), stamp
                seen = frame.source.camera
                camera = CameraVector(seen.fx, seen.fy, seen.cx, seen.cy, 0, self.height, 0)
                yield frame.pixels, stamp, pose @ frame.source.camera_from_upright, camera


def unbuilt(settings: Settings) -> VisualOdometry:
    """On PyTorch, since building an engine would take longer than a few short runs do."""
    return VisualOdometry(settings=settings, engine="torch", replay=True)


def store(sources: Sequence[Source], spec: Spec, settings: Settings, folder: Path) -> None:
    """Write what Footage reads, unless it is there. The settings name the model to start from."""
    if (folder / _INDEX).is_file():
        return
    folder.mkdir(parents=True, exist_ok=True)
    records, stretch = [], 0
    odometry = unbuilt(settings) if spec.matches else None
    with (folder / "images").open("wb") as file:
        for source in tqdm(sources, "reading", unit="recording", leave=False, disable=None):
            last, usual = -np.inf, np.median(np.diff(np.unique(source.recording.stamps())))
            masked = source.masked(odometry) if odometry else 0
            for image, stamp, pose, camera in source.prepared(spec, settings):
                stretch, last = stretch + (stamp - last > 3.5 * usual), stamp
                file.write(image.tobytes())
                records.append((stamp, pose, camera, masked, stretch))
    np.save(folder / "partial.npy", np.array(records, _FRAME))
    (folder / "partial.npy").replace(folder / _INDEX)


class Footage:
    def __init__(self, folder: Path, spec: Spec, max_stride: int) -> None:
        self.frames, self.max_stride = np.load(folder / _INDEX), max_stride
        stretch, stamps = self.frames["stretch"], self.frames["stamp"]
        _, firsts, counts = np.unique(stretch, return_index=True, return_counts=True)
        self._firsts, self._counts = firsts[counts >= FRAMES], counts[counts >= FRAMES]
        if not len(self._firsts):
            raise InputError(f"no {FRAMES} frames in a row have poses outside the held-out part: record for longer")
        interval = (stamps[self._firsts + self._counts - 1] - stamps[self._firsts]) / (self._counts - 1)
        self._longest = (
            np.minimum((self._counts - 1) // PAIRS, _LONGEST_PAIR // interval).clip(1, max_stride).astype(int)
        )
        self.images = np.memmap(folder / "images", np.uint8, "r").reshape(len(self.frames), *spec.image_shape)

    def draw(self, dice: Dice, count: int) -> np.ndarray:
        """(count, 8) frame numbers. Some windows vary their stride, as the odometry's do."""
        stretch = dice.choice(len(self._counts), (count, 1), p=self._counts / self._counts.sum())
        longest = self._longest[stretch]
        jitter = dice.chance(0.4, (count, 1)) * dice.integers(-1, 2, (count, PAIRS))
        offsets = (dice.integers(1, longest + 1) + jitter).clip(1, longest).cumsum(1)
        starts = self._firsts[stretch] + dice.integers(self._counts[stretch] - offsets[:, -1:])
        return np.concatenate([starts, starts + offsets], 1)

    def motions(self, windows: np.ndarray) -> np.ndarray:
        poses = self.frames["pose"][windows]
        return inverse(poses[:, :-1]) @ poses[:, 1:]

    def cameras(self, windows: np.ndarray) -> np.ndarray:
        cameras = self.frames["camera"][windows[:, 1:]]
        cameras[..., 4] = np.diff(self.frames["stamp"][windows])
        return cameras
