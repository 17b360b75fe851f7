"""Feeds a recording straight to the odometry, as fast as it takes it. No frame is skipped, so runs repeat exactly."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from threading import Event

import psutil
from tqdm import tqdm

from fvo_ros.bench.run import FINAL, LIVE, Run, Spool, live_record
from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.io.ahead import read_ahead
from fvo_ros.io.recording import Frame, Recording, WheelSpeed
from fvo_ros.io.trajectories import Trajectory
from fvo_ros.odometry.visual_odometry import VisualOdometry
from fvo_ros.preprocess import Prepared
from fvo_ros.settings import Settings

log = logging.getLogger(__name__)

_AHEAD = 16  # frames
_MEMORY_EVERY = 16  # frames


def progress(recording: Recording) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(desc=recording.name, total=recording.count or None, unit="frame", leave=False, disable=None)


class _Feed:
    """The frames for `track_many`. A fault in the recording ends them, so that the poses before it are kept."""

    def __init__(self, recording: Recording, odometry: VisualOdometry, stop: Event) -> None:
        self._recording, self._odometry, self._stop = recording, odometry, stop
        self.arrivals: deque[float] = deque()  # when each frame under way would have come, had none been prepared ahead
        self.fault = ""

    def _prepared(self) -> Iterator[tuple[Frame | WheelSpeed | Camera, Prepared | None, float]]:
        odometry, ahead = self._odometry, True
        for event in self._recording.events(odometry.spec.matches, odometry.settings.bit_depth):
            # Once the calibration has changed, frames are prepared in turn, by the calibration of their time.
            ahead &= not isinstance(event, Camera)
            began = time.perf_counter()
            prepared = odometry.prepare(event.image) if ahead and isinstance(event, Frame) else None
            yield event, prepared, time.perf_counter() - began

    def __iter__(self) -> Iterator[tuple[Prepared, float]]:
        odometry = self._odometry
        try:
            with closing(read_ahead(self._prepared(), _AHEAD)) as events:
                for event, prepared, seconds in events:
                    if self._stop.is_set():
                        return
                    if isinstance(event, Frame):
                        arrival = time.perf_counter() - seconds
                        prepared = prepared or odometry.prepare(event.image)
                        self.arrivals.append(arrival)
                        yield prepared, event.stamp
                    elif isinstance(event, WheelSpeed):
                        odometry.add_wheel_speed(*event)
                    elif odometry.spec.matches:
                        odometry.set_camera(event)
        except (InputError, OSError) as error:
            self.fault = str(error)


def replay(recording: Recording, settings: Settings, stop: Event | None = None) -> Run:
    """Setting `stop` ends the run early, with what it has."""
    odometry, stop = VisualOdometry(settings=settings, replay=True), stop or Event()
    if odometry.spec.matches:  # the other models read no calibration, so a bad one must not stop them
        odometry.set_camera(recording.camera)
    odometry.set_mount(recording.height, recording.rotation)
    feed, live, final = _Feed(recording, odometry, stop), Spool(LIVE), Spool(FINAL)
    process, memory, frames, began = psutil.Process(), 0, 0, time.perf_counter()
    with progress(recording) as bar:
        for estimate in odometry.track_many(feed):
            latency = time.perf_counter() - feed.arrivals.popleft()
            if not estimate.dropped:
                live.add(live_record(estimate, latency))
            for pose in estimate.final:
                final.add(tuple(pose))
            if frames % _MEMORY_EVERY == 0:
                memory = max(memory, process.memory_info().rss)
            frames += 1
            bar.update()
    seconds = time.perf_counter() - began
    fault = feed.fault or ("interrupted" if stop.is_set() else "")
    if not frames:
        raise InputError(fault or f"{recording.path} has no frame that can be read")
    for pose in odometry.finish():
        final.add(tuple(pose))
    status, poses = odometry.status(), final.close()
    warnings = list(status.warnings)
    if status.dropped:
        warnings.append(f"{status.dropped} frames have no pose, because their stamps do not advance")
    if recording.skipped:
        warnings.append(f"{recording.skipped} frames have no pose, because they cannot be read")
    for warning in warnings:
        log.warning("%s", warning)
    return Run(
        settings,
        live.close(),
        Trajectory(poses["stamp"], poses["pose"]),
        frames + recording.skipped,
        seconds,
        memory,
        status.engine,
        status.scale_source,
        [*recording.warnings, *warnings],
        fault,
    )
