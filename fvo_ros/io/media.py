"""Videos and image files as recordings."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from fvo_ros.camera import check_image_size
from fvo_ros.errors import InputError
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Frame, Recording, decode
from fvo_ros.io.tables import natural, read_times, to_seconds

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".h264", ".mjpeg", ".wmv")
_COUNTED = (".mp4", ".m4v", ".mov", ".avi")  # containers that know their number of frames


def files_in(folder: Path, suffixes: tuple[str, ...], pattern: str = "*") -> list[Path]:
    """In natural order, and without hidden files, such as macOS leaves beside each one."""
    found = (file for file in folder.glob(pattern) if file.suffix.lower() in suffixes and file.name[0] != ".")
    return sorted(found, key=natural)


def stamps_in_names(files: Sequence[Path]) -> np.ndarray | None:
    """Where every name ends in a stamp and not a counter: a number with a fraction, or a date."""
    words = [re.search(r"(\d+\.\d+|(?<!\d)[1-3]\d{9}(\d{3}){0,3})$", file.stem) for file in files]
    return to_seconds([word[0] for word in words if word], files[0].parent) if all(words) else None


def _chosen_times(options: ReadOptions, own: Path | None) -> Path | None:
    return Path(options.times).expanduser() if options.times else None if options.fps else own


def _read_times(path: Path, count: int | None) -> np.ndarray:
    stamps = read_times(path)
    if count is not None and len(stamps) != count:
        raise InputError(f"{path} has {len(stamps)} stamps, but there are {count} frames")
    return stamps


class Images(Recording):
    def __init__(
        self, path: Path, options: ReadOptions, files: Sequence[Path], timing: Path | np.ndarray | float | None
    ) -> None:
        """`timing` is the layout's own: a times file, the stamps, or a rate. The options go before it."""
        super().__init__(path, options)
        self.files, self.count, self.kind = files, len(files), "images"
        if not files:
            raise InputError(f"{path} has no images")
        self.source = files[0].parent.name
        timing = _chosen_times(options, None) or options.fps or timing
        if timing is None:
            raise InputError(f"nothing says when the images of {path} were taken: give --fps, or --times FILE")
        if isinstance(timing, Path):
            timing = _read_times(timing, self.count)
        self._stamps = timing if isinstance(timing, np.ndarray) else np.arange(self.count) / timing

    def encoded(self, index: int) -> bytes:
        return self.files[index].read_bytes()

    def stamps(self) -> np.ndarray:
        return self._stamps

    def events(self, grey: bool = False, bit_depth: int = 16) -> Iterator[Frame]:
        self.skipped = 0
        for index, (file, stamp) in enumerate(zip(self.files, self._stamps.tolist())):
            try:
                yield Frame(
                    stamp, decode(SimpleNamespace(format=file.suffix[1:], data=self.encoded(index)), grey, bit_depth)
                )
            except (InputError, OSError) as error:
                self.skip(file.name, error)


class Video(Recording):
    def __init__(self, path: Path, options: ReadOptions, file: Path, times: Path | None = None) -> None:
        super().__init__(path, options)
        self.file, self.kind = file, "video"
        video = self._open()
        check_image_size(int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
        self.count, self._rate = max(int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0), video.get(cv2.CAP_PROP_FPS)
        self._counted = file.suffix.lower() in _COUNTED and self.count > 0
        self._times = _chosen_times(options, times)
        self._stamps = self._times and _read_times(self._times, self.count if self._counted else None)

    def _open(self) -> cv2.VideoCapture:
        video = cv2.VideoCapture(str(self.file.resolve()), cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise InputError(
                f"{self.file} cannot be read as a video: it is damaged or cut short, or its codec is unknown"
            )
        return video

    def _grabs(self) -> Iterator[tuple[float, cv2.VideoCapture]]:
        video, index, stamp = self._open(), 0, 0.0
        while video.grab():
            if isinstance(self._stamps, np.ndarray):
                if index == len(self._stamps):
                    raise InputError(f"{self._times} has {index} stamps, but the video has more frames")
                stamp = float(self._stamps[index])
            elif self.options.fps:
                stamp = index / self.options.fps
            else:
                # Phones vary their rate, so each frame's own time counts. Raw streams have none.
                own = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                stamp = own if own > stamp or index == 0 else stamp + 1 / self._rate
            yield stamp, video
            index += 1
        if self._counted and index < self.count:
            self.warn(f"{self.file.name} ends after {index} of its {self.count} frames")

    def stamps(self) -> np.ndarray:
        return self._stamps if isinstance(self._stamps, np.ndarray) else np.array([stamp for stamp, _ in self._grabs()])

    def events(self, grey: bool = False, bit_depth: int = 16) -> Iterator[Frame]:
        for stamp, video in self._grabs():
            yield Frame(stamp, cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2GRAY if grey else cv2.COLOR_BGR2RGB))
