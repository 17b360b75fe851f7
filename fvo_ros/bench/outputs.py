"""A run's files: trajectories for evo, a bag for RViz and Foxglove, and what is needed to repeat it."""

import json
import os
import platform
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from fvo_ros import __version__
from fvo_ros.bench.run import Run
from fvo_ros.errors import OutputError
from fvo_ros.io import compose
from fvo_ros.io.bag_writer import CAMERA_FRAME, write_bag
from fvo_ros.io.options import FORMAT
from fvo_ros.io.recording import Recording
from fvo_ros.io.trajectories import Trajectory, write_kitti, write_tum
from fvo_ros.odometry.base_frame import BaseFrame

RUN_FILES = (
    "trajectory.txt",
    "trajectory.kitti",
    "live.txt",
    "live.kitti",
    "odometry.mcap",
    "settings.yaml",
    "run.json",
)
_LIBRARIES = (
    "numpy",
    "opencv-python-headless",
    "onnxruntime",
    "torch",
    "torch-tensorrt",
    "tensorrt",
    "rosbags",
    "mcap",
)
_PATH_POSES = 1000
_PATHS = 20  # times that the growing path is written


def output_folder(given: Path | None, names: Iterable[str | Path], overwrite: bool) -> Path:
    """Where these files can be written, checked before any work is done. Nothing is made yet."""
    folder = (given or Path("fvo_results") / time.strftime("%Y-%m-%d_%H-%M-%S")).expanduser()
    if not overwrite and (taken := next((name for name in names if (folder / name).exists()), None)):
        raise OutputError(f"{folder / taken} exists: give another folder, or --overwrite")
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OutputError(f"cannot write to {folder}: {nearest} is not a folder that can be written")
    return folder


def versions() -> dict[str, str]:
    found = {"fvo_ros": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"system": platform.platform(), "cpu_cores": str(os.cpu_count())}


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format": FORMAT, **content, "versions": versions()}, indent=1) + "\n")


def write_trajectory(stem: Path, trajectory: Trajectory) -> None:
    write_tum(stem.with_suffix(".txt"), trajectory)
    write_kitti(stem.with_suffix(".kitti"), trajectory)


def _write_odometry(path: Path, run: Run, recording: Recording) -> None:
    """What the node would have published."""
    base, mount = recording.rigid_base(run.settings.image_rotation)
    follower, poses, last = BaseFrame(), [], len(run.records) - 1
    with write_bag(path, overwrite=True) as write:
        for index, estimate in enumerate(run.estimates()):
            stamp, (pose, twist, of_pose, of_twist) = estimate.stamp, follower.update(estimate, mount)
            if index == 0:
                write("/tf_static", stamp, compose.transforms(stamp, [(base, CAMERA_FRAME, mount.base_from_camera)]))
            write("/fvo/odom", stamp, compose.odometry(stamp, "odom", base, pose, twist, (of_pose, of_twist)))
            write("/tf", stamp, compose.transforms(stamp, [("odom", base, pose)]))
            if index % (last // _PATH_POSES + 1) == 0 or index == last:
                poses.append(compose.pose_stamped(stamp, "odom", pose))
            if index % (last // _PATHS + 1) == 0 or index == last:
                write("/fvo/path", stamp, compose.path(stamp, "odom", poses))


def save_run(folder: Path, run: Run, recording: Recording, figures: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in RUN_FILES:  # so that no file of an overwritten run passes for this one's
        (folder / name).unlink(missing_ok=True)
    write_trajectory(folder / "live", run.live)
    if run.final:
        write_trajectory(folder / "trajectory", run.final)
    saved = {"format": FORMAT, **asdict(run.settings), **asdict(recording.options)}
    (folder / "settings.yaml").write_text(yaml.safe_dump(saved, sort_keys=False))
    write_json(folder / "run.json", figures)
    if run.live.stamps.min() >= 0 and run.live.stamps.max() < 2**31:  # all that a ROS stamp can hold
        _write_odometry(folder / "odometry.mcap", run, recording)
