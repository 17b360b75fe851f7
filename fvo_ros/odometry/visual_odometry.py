"""The one step that the node, the commands and Python users all call."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import islice, starmap
from typing import Any, TypeVar

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.engine.choose import compile_model, replay_batch
from fvo_ros.errors import SettingsError
from fvo_ros.geometry import inverse
from fvo_ros.model.files import find_model
from fvo_ros.odometry import view
from fvo_ros.odometry.admission import Admission
from fvo_ros.odometry.blas import OneThread
from fvo_ros.odometry.estimate import Estimate, StampedPose, State, Status, View
from fvo_ros.odometry.frame_tracker import FrameTracker
from fvo_ros.odometry.health import Health
from fvo_ros.odometry.intake import Intake
from fvo_ros.odometry.pair_tracker import PairTracker
from fvo_ros.odometry.reckoning import Reckoning
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.scale import Scale
from fvo_ros.preprocess import Prepared
from fvo_ros.settings import Settings

Frame = tuple[np.ndarray | Prepared, float]
_Ready = tuple[Prepared, float]
T = TypeVar("T")


def _with_next(frames: Iterator[T]) -> Iterator[tuple[T, T | None]]:
    frame = next(frames, None)
    while frame is not None:
        try:
            following = next(frames, None)
        except Exception:
            yield frame, None  # a bad frame must not cost the one before it its pose
            raise
        yield frame, following
        frame = following


class VisualOdometry:
    """Not thread-safe, except that `prepare` may run on another thread."""

    def __init__(
        self, camera: Camera | None = None, settings: Settings | None = None, *, replay: bool = False, **changes: Any
    ) -> None:
        """`changes` are single settings by name. `replay` lets `track_many` read ahead where that is faster."""
        settings = settings or Settings()
        self.settings = settings = settings.from_mapping(asdict(settings) | changes)
        model = find_model(settings.model)
        self.spec = model.spec
        if settings.camera_height and not self.spec.matches:
            raise SettingsError(
                f"the {model.architecture} model cannot use camera_height: give scale, or wheel odometry"
            )
        self._intake = Intake(self.spec, settings)
        self._model = compile_model(model, settings, replay_batch(model, settings) if replay else 1)
        self._overlap = replay and self.spec.matches and self._model.engine.overlaps
        self._one_blas_thread = OneThread()
        self._height = settings.camera_height
        self._unplaced: deque[tuple[list[Estimate], Iterator[Estimate]]] = deque()  # batches that the engine has
        self.set_camera(camera)
        self.reset()

    def set_camera(self, camera: Camera | None) -> None:
        """Give or change the calibration; cheap when it is the same. None has the focal length estimated."""
        self._intake.camera = camera

    def set_mount(self, height: float = 0.0, rotation: int = 0) -> None:
        """What a frame tree says of the height and upright turn. Settings win; a model uses what it can."""
        self._height = self.settings.camera_height or height * self.spec.matches
        self._intake.mount_rotation = rotation

    def add_wheel_speed(self, stamp: float, speed: float) -> None:
        """The camera's own speed in m/s by another sensor, from which to take the scale."""
        self.catch_up()  # first, so that no pose depends on when the caller does it
        self._reckoning.scale.wheels.odometer.add(stamp, speed)

    def reset(self) -> None:
        """Forget all motion: the next frame is the origin."""
        self._place_batches()
        ring, settings = Ring(self._model), self.settings
        self._tracker = (PairTracker if self.spec.matches else FrameTracker)(ring, settings.window_step)
        self._chunk = ring.batch * (settings.window_step if ring.batch > 1 else 1)
        health = Health(settings.identical_frames)
        self._admission = Admission(settings.max_gap, health)
        self._reckoning = Reckoning(Scale(settings.scale), health)

    def restart(self) -> None:
        """Hold the pose and start a new window with the next frame, whatever its stamp: after a pause, say."""
        self._admission.restart()

    def prepare(self, image: np.ndarray) -> Prepared:
        """The image's part of `track`, for a reader thread to do ahead."""
        return self._intake.prepare(image)

    def track(self, image: np.ndarray | Prepared, stamp: float) -> Estimate:
        """image: (H, W) grey or (H, W, 3) RGB, 8 or 16 bits. stamp: seconds. A bad image raises InputError."""
        return self._track([self._prepared(image, stamp)])[0]

    def track_many(self, frames: Iterable[Frame]) -> Iterator[Estimate]:
        """One estimate for each (image, stamp), in order, the same as `track` gives."""
        prepared = (self._prepared(*frame) for frame in frames)
        if self._overlap:
            yield from starmap(self._track_expecting, _with_next(prepared))
            return
        if self._chunk == 1:
            for frame in prepared:
                yield from self._track([frame])
                self.catch_up()
            return
        # A GPU works on the next batch while this one is placed.
        for estimates, following in _with_next(
            map(self._hand_over, iter(lambda: list(islice(prepared, self._chunk)), []))
        ):
            self._place_batches(but=following is not None)
            yield from estimates

    def _prepared(self, image: np.ndarray | Prepared, stamp: float) -> _Ready:
        return image if isinstance(image, Prepared) else self.prepare(image), float(stamp)

    def _track_expecting(self, frame: _Ready, following: _Ready | None) -> Estimate:
        assert isinstance(self._tracker, PairTracker)
        with self._tracker.expecting(following):
            (estimate,) = self._track([frame])
            self.catch_up()
        return estimate

    def _hand_over(self, frames: Sequence[_Ready]) -> list[Estimate]:
        """The list is empty until its batch is placed."""
        self._unplaced.append(([], self._start(frames)))
        return self._unplaced[-1][0]

    def _place_batches(self, but: int = 0) -> None:
        while len(self._unplaced) > but:
            estimates, placed = self._unplaced.popleft()
            estimates += placed

    def _track(self, frames: Sequence[_Ready]) -> list[Estimate]:
        self.catch_up()
        return list(self._start(frames))

    def _start(self, frames: Sequence[_Ready]) -> Iterator[Estimate]:
        # Admit the frames.
        arrivals = [self._admission.receive(frame, stamp) for frame, stamp in frames]
        # Run the ring.
        with self._one_blas_thread:
            sightings = iter(self._tracker.follow([each.shot for each in arrivals if each.usable], self._height))
        # Scale, fuse, and judge health.
        reckoning, lens_sigma = self._reckoning, self._tracker.lens.sigma
        reckoning.scale.height_known = self._height > 0
        return (reckoning.place(each, next(sightings) if each.usable else None, lens_sigma) for each in arrivals)

    def catch_up(self) -> None:
        """Do the work that `track` put off so as to answer sooner. Otherwise the next frame waits for it."""
        self._place_batches()
        with self._one_blas_thread:
            if sighting := self._tracker.catch_up():
                self._reckoning.amend(sighting)

    def finish(self) -> list[StampedPose]:
        """The poses that are not final yet, at their best. Any frame after this starts a new window."""
        self.catch_up()
        self.restart()
        return self._reckoning.finish(self._tracker.flush())

    def status(self) -> Status:
        timeline, lens, last = self._admission.timeline, self._tracker.lens, self._reckoning.last
        doubt = (last.reason,) if last.state == State.TRACKING and last.reason else ()
        return Status(
            engine=self._model.description,
            scale_source=self._reckoning.scale.source,
            focal_length=lens.focal_length,
            focal_source=lens.source,
            warnings=lens.warnings + doubt,
            dropped=timeline.dropped,
            restarts=timeline.restarts,
            body=self._tracker.body.share if isinstance(self._tracker, PairTracker) else 0.0,
        )

    def view(self) -> View | None:
        """What the model saw in the last frame, drawn only when asked for. None before the first."""
        frame, tracker = self._reckoning.frame, self._tracker
        if not frame:
            return None
        if not isinstance(tracker, PairTracker):
            return View(view.draw(frame.pixels, None), np.zeros((0, 3), np.float32))
        from_key = inverse(self._reckoning.trajectory.since_key) @ frame.source.camera_from_upright
        points = view.points(tracker.scene, frame.source.camera) * self._reckoning.scale.metres
        points = points @ from_key[:3, :3].T + from_key[:3, 3]
        return View(view.draw(frame.pixels, tracker.flow), points.astype(np.float32), tracker.body.mask)
