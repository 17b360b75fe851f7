"""Tells a recording's kind from its path, and opens it."""

import json
import re
from pathlib import Path

from fvo_ros.errors import InputError
from fvo_ros.io.bag import Bag
from fvo_ros.io.bag_files import bag_files
from fvo_ros.io.datasets import LAYOUTS
from fvo_ros.io.media import IMAGES, VIDEOS, Images, Video, files_in, stamps_in_names
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Recording
from fvo_ros.io.tables import read_text
from fvo_ros.settings import Settings


def _stated_height(path: Path) -> float:
    try:
        return Settings(camera_height=json.loads(read_text(path)).get("camera_height_m") or 0.0).camera_height
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a JSON object: {error}") from None


def _plain_folder(path: Path, options: ReadOptions) -> Recording:
    """One video or some images, with what lies beside them."""
    times = next((file for name in ("times.txt", "timestamps.txt") if (file := path / name).is_file()), None)
    videos = files_in(path, VIDEOS)
    images = files_in(path, IMAGES) or files_in(path / (options.topic or "images"), IMAGES)
    # Among numbered frames, a file with no number is a mask or a preview.
    images = [image for image in images if re.search(r"\d", image.stem)] or images
    recording: Recording
    if len(videos) == 1 and len(images) < 8:  # a few stills may lie beside a video
        recording = Video(path, options, videos[0], times)
    elif images and not videos:
        stamps = None if times or options.fps or options.times else stamps_in_names(images)
        if stamps is not None:  # by name, 1.5 comes before 1.25
            images, stamps = [images[i] for i in stamps.argsort()], stamps[stamps.argsort()]
        recording = Images(path, options, images, times or stamps)
    elif videos:
        raise InputError(f"{path} holds more than one recording: give a video itself, or keep the images apart")
    else:
        raise InputError(f"{path} holds no bag, video, images or data set: give one sequence's own folder or file")
    recording.find_truth(path / "groundtruth.txt")
    return recording


def _open(path: Path, options: ReadOptions) -> Recording:
    for kind, layout in LAYOUTS.items():
        if recording := layout(path, options):
            recording.kind = kind
            return recording
    if files := bag_files(path):
        return Bag(path, options, files)
    if path.is_dir():
        return _plain_folder(path, options)
    if path.suffix.lower() in VIDEOS:
        return Video(path, options, path)
    raise InputError(f"{path} is not a bag (.mcap, .db3, .bag), a video, or a folder of images")


def open_recording(path: Path | str, options: ReadOptions | None = None) -> Recording:
    path, options = Path(path).expanduser(), options or ReadOptions()
    if not path.exists():
        raise InputError(f"there is nothing at {path}")
    recording = _open(path.parent if path.name == "metadata.yaml" else path, options)
    if options.wheel_topic and not isinstance(recording, Bag):
        raise InputError(f"--wheel-topic needs a bag, and {path} is none")
    if options.camera or (path / "camera.yaml").is_file():
        recording.calibrate(path / "camera.yaml")
    if (path / "source.json").is_file():
        recording.height = _stated_height(path / "source.json") or recording.height
    return recording
