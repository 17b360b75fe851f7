"""The one step that the node, the commands and Python users all call."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.engine.choose import compile_model, replay_batch
from fvo_ros.errors import SettingsError
from fvo_ros.geometry import adjoint, inverse, se3_exp
from fvo_ros.model.files import find_model
from fvo_ros.model.spec import WindowEstimate
from fvo_ros.odometry import view
from fvo_ros.odometry.admission import Admission, Arrival
from fvo_ros.odometry.estimate import Estimate, StampedPose, State, Status, View
from fvo_ros.odometry.frame_tracker import FrameTracker
from fvo_ros.odometry.health import REPEATED, Health
from fvo_ros.odometry.intake import Intake
from fvo_ros.odometry.pair_tracker import PairTracker
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.scale import Scale
from fvo_ros.odometry.sighting import Sighting
from fvo_ros.odometry.trajectory import Trajectory
from fvo_ros.odometry.uncertainty import UNKNOWN, Uncertainty
from fvo_ros.preprocess import Prepared
from fvo_ros.settings import Settings

Frame = tuple[np.ndarray | Prepared, float]


class VisualOdometry:
    """Not thread-safe, except that `prepare` may run on another thread."""

    def __init__(
        self, camera: Camera | None = None, settings: Settings | None = None, *, replay: bool = False, **changes: Any
    ) -> None:
        """`changes` are single settings by name. `replay` lets `track_many` batch frames where that is faster."""
        self.settings = settings = Settings.from_mapping(_odometry_settings(settings) | changes)
        model = find_model(settings.model)
        self.spec = model.spec
        if settings.camera_height and not self.spec.matches:
            raise SettingsError(
                f"the {model.architecture} model cannot use camera_height: give scale, or wheel odometry"
            )
        self._intake = Intake(self.spec, settings)
        self._model = compile_model(model, settings, replay_batch(model, settings) if replay else 1)
        self._height = settings.camera_height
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
        self._scale.wheels.odometer.add(stamp, speed)

    def reset(self) -> None:
        """Forget all motion: the next frame is the origin."""
        ring, settings = Ring(self._model), self.settings
        self._tracker = (PairTracker if self.spec.matches else FrameTracker)(ring, settings.window_step)
        self._chunk = ring.batch * (settings.window_step if ring.batch > 1 else 1)
        self._health = Health(settings.identical_frames)
        self._admission = Admission(settings.max_gap, self._health)
        self._scale = Scale(settings.scale)
        self._trajectory, self._uncertainty = Trajectory(), Uncertainty()
        self._last = Estimate(math.nan, np.eye(4), np.zeros(6), UNKNOWN, UNKNOWN, State.STARTING)
        self._frame: Prepared | None = None
        self._seen_stamp = 0.0

    def restart(self) -> None:
        """Hold the pose and start a new window with the next frame, whatever its stamp: after a pause, say."""
        self._admission.restart()

    def prepare(self, image: np.ndarray) -> Prepared:
        """The image's part of `track`, for a reader thread to do ahead."""
        return self._intake.prepare(image)

    def track(self, image: np.ndarray | Prepared, stamp: float) -> Estimate:
        """image: (H, W) grey or (H, W, 3) RGB, 8 or 16 bits. stamp: seconds. A bad image raises InputError."""
        return self._track([(image, stamp)])[0]

    def track_many(self, frames: Iterable[Frame]) -> Iterator[Estimate]:
        """One estimate for each (image, stamp), in order, the same as `track` gives."""
        frames = iter(frames)
        while chunk := list(islice(frames, self._chunk)):
            yield from self._track(chunk)

    def _track(self, frames: Sequence[Frame]) -> list[Estimate]:
        prepared = [(x if isinstance(x, Prepared) else self.prepare(x), float(stamp)) for x, stamp in frames]
        arrivals = [self._admission.receive(frame, stamp) for frame, stamp in prepared]
        self._scale.height_known = self._height > 0
        sightings = iter(self._tracker.follow([arrival.shot for arrival in arrivals if arrival.usable], self._height))
        return [self._place(arrival, next(sightings) if arrival.usable else None) for arrival in arrivals]

    def _place(self, arrival: Arrival, sighting: Sighting | None) -> Estimate:
        (frame, stamp, first), last = arrival.shot, self._last
        if arrival.dropped:
            return replace(last, dropped=True, reason="the stamp does not advance", final=[])
        self._frame = frame
        if arrival.fault == REPEATED and last.state != State.LOST:
            return self._coast(stamp)
        if first or sighting is None or sighting.lost:
            return self._hold(stamp, sighting or Sighting(lost=arrival.fault), anew=sighting is not None)

        self._scale.update(sighting, stamp)
        # From the tracker's unit and upright axes to metres and the camera's.
        to_camera = frame.source.camera_from_upright
        since_key = to_camera @ sighting.since_key @ to_camera.T
        since_key[:3, 3] *= self._scale.metres
        (self._trajectory.extend if sighting.admitted else self._trajectory.follow)(stamp, since_key)
        if sighting.window:
            self._fuse(sighting.window)
        convert = adjoint(to_camera) * np.repeat([self._scale.metres, 1], 3)
        twist, noise = convert @ sighting.twist, convert @ sighting.twist_covariance @ convert.T

        state, reason = self._health.judge(sighting, stamp)
        seconds, self._seen_stamp = stamp - self._seen_stamp, stamp
        if state == State.LOST:
            self._uncertainty.missed(seconds)
            return self._publish(stamp, twist, UNKNOWN, state, reason)
        covariance = self._uncertainty.moved(twist, noise, seconds, self._sigma, bool(sighting.doubt))
        return self._publish(stamp, twist, covariance, state, reason)

    def _fuse(self, window: WindowEstimate) -> None:
        assert self._frame
        turn, metres = self._frame.source.camera_from_upright[:3, :3], self._scale.metres
        rotation, translation = turn @ window.rotation @ turn.T, window.translation @ turn.T * metres
        self._trajectory.fuse(
            WindowEstimate(rotation, translation, window.rotation_error, window.translation_error * metres)
        )

    def _coast(self, stamp: float) -> Estimate:
        """A repeated frame says nothing, so the camera is taken to go on as it was."""
        last = self._last
        self._trajectory.follow(stamp, self._trajectory.since_key @ se3_exp(last.twist * (stamp - last.stamp)))
        return self._publish(stamp, last.twist, last.twist_covariance * 2, last.state, last.reason)

    def _hold(self, stamp: float, sighting: Sighting, anew: bool) -> Estimate:
        """With `anew` the tracker has made this frame its key."""
        if anew:
            self._trajectory.settle()
            self._scale.loosen()
            self._seen_stamp = stamp
        self._trajectory.follow(stamp, self._trajectory.since_key)
        if stamp > self._last.stamp:
            self._uncertainty.missed(stamp - self._last.stamp)
        state, reason = self._health.judge(sighting, stamp) if sighting.lost else (State.STARTING, "")
        return self._publish(stamp, np.zeros(6), UNKNOWN, state, reason)

    def _publish(self, stamp: float, twist: np.ndarray, covariance: np.ndarray, state: State, reason: str) -> Estimate:
        pose = self._trajectory.pose
        drift = self._uncertainty.of_pose(pose, self._sigma)
        if state == State.LOST:
            drift = drift + UNKNOWN
        final = self._trajectory.take_final()
        self._last = Estimate(stamp, pose.copy(), twist, drift, covariance, state, reason, final=final)
        return self._last

    @property
    def _sigma(self) -> float:
        return math.hypot(self._scale.sigma, self._tracker.lens.sigma)

    def finish(self) -> list[StampedPose]:
        """The poses that are not final yet, at their best. Any frame after this starts a new window."""
        if window := self._tracker.flush():
            self._fuse(window)
        self._trajectory.settle()
        self.restart()
        return self._trajectory.take_final()

    def status(self) -> Status:
        timeline, (focal, origin, _, warnings) = self._admission.timeline, self._tracker.lens
        if self._last.state == State.TRACKING and self._last.reason:
            warnings = (*warnings, self._last.reason)
        return Status(
            self._model.description, self._scale.source, focal, origin, warnings, timeline.dropped, timeline.restarts
        )

    def view(self) -> View | None:
        """What the model saw in the last frame, drawn only when asked for. None before the first."""
        if not self._frame:
            return None
        if not isinstance(self._tracker, PairTracker):
            return View(view.draw(self._frame.pixels, None), np.zeros((0, 3), np.float32))
        source, from_key = self._frame.source, inverse(self._trajectory.since_key)
        points = view.points(self._tracker.scene, source.camera) @ source.camera_from_upright[:3, :3].T
        points = points * self._scale.metres @ from_key[:3, :3].T + from_key[:3, 3]
        return View(view.draw(self._frame.pixels, self._tracker.flow), points.astype(np.float32))


def _odometry_settings(settings: Settings | None) -> dict[str, Any]:
    """The node's settings extend these with its own."""
    return {name: getattr(settings, name) for name in asdict(Settings())} if settings else {}
