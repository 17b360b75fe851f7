"""Follows the camera with a matching model. A frame enters the ring only once it has parallax to offer."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.geometry import rigid
from fvo_ros.model.spec import PAIRS, CameraVector, WindowEstimate
from fvo_ros.odometry.body import Body
from fvo_ros.odometry.correction import Correction, Prior, correct
from fvo_ros.odometry.doubt import Doubt
from fvo_ros.odometry.flow import Flow
from fvo_ros.odometry.focal import Focal
from fvo_ros.odometry.ground import Ground
from fvo_ros.odometry.inertia import Inertia
from fvo_ros.odometry.matcher import Matcher
from fvo_ros.odometry.recent import Recent
from fvo_ros.odometry.residuals import Optics, Residuals
from fvo_ros.odometry.rest import Rest, stops
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.sighting import NOT_FINITE, Lens, Reading, Shot, Sighting
from fvo_ros.preprocess import Prepared

# A frame is admitted when the next would pass one of these.
_PARALLAX = 1.0  # pixels of the model's input
_FLOW = 16.0  # pixels
_AGE = 0.5  # seconds

# A window now and then is enough, except that geometry cannot tell a passer-by from a wall and the decoder can.
_WINDOW_SECONDS, _SKIPS = 0.15, 4
_EASY_FIT, _EASY_GRIP = 0.93, 0.6  # it is asked when less of the view fits one motion, or has a known depth
_FIT = 0.8  # and has the last word below this

_HEIGHTS = 0.2, 2.0  # metres that the model knows; any other is told as the nearest, and the world rescaled
_LONGEST_PAIR = 0.25  # seconds, likewise
_DRIFT, _SLIP = 0.002, 0.03  # sigma of the log scale per key: always, and more when no depth is carried


class _Key(NamedTuple):
    """A frame that has entered the ring, as geometry alone has placed it."""

    stamp: float
    camera: Camera
    residuals: Residuals
    prior: Prior
    found: Correction
    as_guess: np.ndarray

    @property
    def hard(self) -> bool:
        return self.found.fit < _EASY_FIT or self.found.grip < _EASY_GRIP


class PairTracker:
    def __init__(self, ring: Ring, window_step: int) -> None:
        self._ring, self._matcher, self._window_step = ring, Matcher(ring), window_step
        self._next: tuple[Prepared, float] | None = None
        self._height = 0.0
        self._focal, self.body = Focal(None), Body(None)
        self.scene = self._focal.first_scene()
        self.flow: Flow | None = None
        self._begin(0.0)

    def _begin(self, stamp: float) -> None:
        self._inertia, self._window_stamp = Inertia(stamp, stamp), stamp
        self._owed: _Key | None = None
        self._rest: Rest | None = None
        self._recent, self._doubt, self._ground = Recent(), Doubt(), Ground()
        self.scene = self.scene.emptied()

    @property
    def lens(self) -> Lens:
        return self._focal.lens(self.scene)

    def follow(self, shots: Sequence[Shot], height: float) -> list[Sighting]:
        self._height = height
        return [self._follow(*shot) for shot in shots]

    @contextmanager
    def expecting(self, following: tuple[Prepared, float] | None) -> Iterator[None]:
        """Within this, the following frame, with its stamp, is matched while the present one is placed."""
        self._next = following
        try:
            yield
        finally:
            self._next = None
            self._matcher.wait()

    def catch_up(self) -> Sighting | None:
        """The last word on a provisional frame. It must come before the next frame does."""
        key, self._owed = self._owed, None
        return self._solved(lambda: self._finish(key), key.stamp) if key else None

    def flush(self) -> WindowEstimate | None:
        """No last window is owed: every pair has been corrected."""
        return None

    @property
    def _told_height(self) -> float:
        return min(max(self._height, _HEIGHTS[0]), _HEIGHTS[1]) if self._height else 0.0

    def _told(self, frame: Prepared, age: float) -> CameraVector:
        camera, zoom = frame.source.camera, self._focal.zoom(self.scene)
        intrinsics, seconds = (camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy), min(age, _LONGEST_PAIR)
        return CameraVector(*intrinsics, max(seconds, 0.005), self._told_height, float(not self._focal.calibrated))

    def _follow(self, frame: Prepared, stamp: float, first: bool) -> Sighting:
        if first and not (self._focal.source and frame.source.continues(self._focal.source)):
            self._focal, self.body = Focal(frame.source), Body(frame.source.mask)
            self.scene = self._focal.first_scene()
        self._focal.source = frame.source
        told = self._told(frame, _LONGEST_PAIR if first else stamp - self._inertia.key_stamp)
        motion, parallax, as_guess = self._matcher.match(frame, told, self.body.mask)
        if first or not np.isfinite(motion).all():
            return self._restart(stamp, "" if first else NOT_FINITE)
        self.flow = flow = Flow(motion[0], self.body.mask)
        if self._rest.goes_on(flow, stamp) if self._rest else stops(flow):
            return self._still(flow, stamp)
        self._rest = None
        if not flow.matched:
            return self._restart(stamp, "the image does not match the last: noise, a cut, or too fast a turn")
        optics = Optics(frame.source.camera, frame.source.scan)
        return self._solved(lambda: self._moving(flow, parallax.item(), as_guess[0], optics, stamp), stamp)

    def _solved(self, step: Callable[[], Sighting], stamp: float) -> Sighting:
        try:
            return step()
        except np.linalg.LinAlgError:
            return self._restart(stamp, NOT_FINITE)

    def _moving(self, flow: Flow, parallax: float, as_guess: np.ndarray, optics: Optics, stamp: float) -> Sighting:
        zoom, ahead = self._focal.zoom(self.scene), 1 + 0.5 / (self._inertia.frames + 1)
        pixels = parallax * zoom * math.sqrt(optics.camera.fx * optics.camera.fy)
        longest = 8 * parallax + 2 * flow.typical_length / (zoom * optics.camera.fx)
        prior = self._inertia.prior(stamp, parallax, longest)
        admitted = pixels * ahead > _PARALLAX or flow.typical_length * ahead > _FLOW or prior.seconds > _AGE
        if admitted:
            self._matcher.refer()
            self._ring.admit(fill=not self._recent.count)
        if self._next:
            frame, then = self._next
            told = self._told(frame, then - (stamp if admitted else self._inertia.key_stamp))
            self._matcher.start(frame, told, self.body.mask)
        residuals = Residuals(flow, self.scene, optics)
        found = correct(residuals, prior, rough=True)
        now = self._inertia.moved(stamp, found.motion, found.covariance)
        if admitted:
            key = _Key(stamp, optics.camera, residuals, prior, found, as_guess)
            if key.hard or self._recent.count < PAIRS:
                return self._finish(key)
            self._owed = key  # geometry's pose is good enough to go out now, ahead of the decoder
        else:
            self._inertia = now
        owed, doubt = self._owed is not None, self._doubt.reason(flow)
        return Sighting(found.motion, now.twist, now.twist_covariance, provisional=owed, doubt=doubt)

    def _finish(self, key: _Key) -> Sighting:
        window = None
        if self._window_due(key):
            self._ring.stage()
            (window,), self._window_stamp = self._ring.decode(), key.stamp
            if not np.isfinite(window.rotation).all():
                return self._restart(key.stamp, NOT_FINITE)
            prior = self._decoded(window, key.prior)
            key = key._replace(prior=prior, found=correct(key.residuals, prior, rough=False))
        sighting = self._new_key(key, window)
        self.scene = self._focal.audit(key.as_guess, self._ring, self.scene, busy=window is not None)
        return sighting

    def _restart(self, stamp: float, lost: str) -> Sighting:
        self._matcher.refer()
        self._begin(stamp)
        return Sighting(lost=lost)

    def _still(self, flow: Flow, stamp: float) -> Sighting:
        self._rest = self._rest or Rest(self.scene, stamp)
        if self._rest.outlasts_key(flow, stamp):
            self._matcher.refer()
        self._inertia = Inertia(stamp, max(self._inertia.key_stamp, stamp - _AGE / 2))
        self.body.wait(flow)
        return Sighting(still=True)

    def _window_due(self, key: _Key) -> bool:
        recent, waited = self._recent, key.stamp - self._window_stamp
        wanted = key.hard or recent.count < PAIRS or recent.unfused >= _SKIPS or waited > _WINDOW_SECONDS
        return not recent.count or (wanted and recent.unfused + 1 >= self._window_step)

    def _decoded(self, window: WindowEstimate, rough: Prior) -> Prior:
        unit = self._recent.units_per_depth(window, ahead=1)
        step, error = window.translation[-1] * unit, window.translation_error[-1] * unit
        variances = np.repeat([error / 2, window.rotation_error[-1]], 3) ** 2
        covariance = np.diag(variances + 1e-14)
        covariance[:3, :3] += 0.3**2 * np.outer(step, step)  # its direction is known better than its length
        focal = self._focal.reading(window, self._focal.zoom(self.scene), self._recent.count)
        return rough._replace(motion=rigid(window.rotation[-1], step), covariance=covariance, focal=focal)

    def _new_key(self, key: _Key, window: WindowEstimate | None) -> Sighting:
        found, prior, flow = key.found, key.prior, key.residuals.flow
        if window and found.fit < _FIT:
            motion, covariance, grip = prior.motion, prior.covariance, 0.0
            factor = 1 / self._recent.units_per_depth(window, ahead=1)
            self.scene, growth = self.scene.emptied(), -math.log(factor)
        else:
            motion, covariance, grip = found.motion, found.covariance, found.grip
            self.scene, factor, growth = found.next_scene(self.scene, flow, prior.seconds)
            self.scene = self._focal.watch(self.scene, motion)
        self.body.watch(flow, motion)
        self._inertia = now = self._inertia.moved(key.stamp, motion, covariance).as_key(factor)
        motion, reading = self._recent.add(motion, covariance, factor, growth), None
        if self._height:
            self._ground.watch(motion, growth)
        if window:
            window, reading = self._joined(window, key)
        drift, doubt = _DRIFT + _SLIP * (1 - grip) ** 2, self._doubt.reason(flow)
        return Sighting(motion, now.twist, now.twist_covariance, True, window, growth, drift, reading, doubt=doubt)

    def _joined(self, window: WindowEstimate, key: _Key) -> tuple[WindowEstimate, Reading]:
        """The window in the new key's unit, and that unit in metres."""
        (joined, (log_metres, error)), flow = self._recent.join(window), key.residuals.flow
        told, measured = Reading(log_metres, error * self.body.mistrust), None
        if self._height:
            told = told._replace(log_metres=log_metres + math.log(self._height / self._told_height))
            measured = self._ground.improved(told, self.scene, flow.usable, key.camera, self._height)
        self._doubt.update(key.found.fit, flow, window, self._height > 0 and not measured, self._ground.steep)
        return joined, measured or told
