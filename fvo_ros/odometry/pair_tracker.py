"""Follows the camera with a matching model. A frame enters the ring only once it has parallax to offer."""

import math
from collections.abc import Sequence

import numpy as np

from fvo_ros.geometry import inverse, rigid, se3_log, so3_exp, so3_log
from fvo_ros.model.spec import PAIRS, CameraVector, WindowEstimate
from fvo_ros.odometry.correction import JOLT, Correction, Optics, Prior, correct
from fvo_ros.odometry.doubt import Doubt
from fvo_ros.odometry.flow import Flow
from fvo_ros.odometry.focal import Focal
from fvo_ros.odometry.recent import Recent
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.sighting import NOT_FINITE, Lens, Shot, Sighting
from fvo_ros.preprocess import Prepared

# A frame is admitted when the next would pass one of these.
_PARALLAX = 1.0  # pixels of the model's input
_FLOW = 16.0  # pixels
_AGE = 0.5  # seconds

_AT_REST = 0.55  # a camera is still when this share of its view is
_STAYS = 0.25  # once still, this much beyond the share that always rests is enough, whatever passes by
_UNMATCHED = 1.0  # pixels of typical sigma

# A window now and then is enough, except that geometry cannot tell a passer-by from a wall and the decoder can.
_WINDOW_SECONDS, _SKIPS = 0.15, 4
_EASY_FIT, _EASY_GRIP = 0.93, 0.6  # it is asked when less of the view fits one motion, or has a known depth
_FIT = 0.8  # and has the last word below this

_HEIGHTS = 0.2, 2.0  # metres that the model knows; any other is told as the nearest, and the world rescaled
_LONGEST_PAIR = 0.25  # seconds, likewise
_OVERCONFIDENCE = 16.0  # of the correction's variances, as measured on real footage
_DRIFT, _SLIP = 0.002, 0.03  # sigma of the log scale per key: always, and more when no depth is carried


class PairTracker:
    def __init__(self, ring: Ring, window_step: int) -> None:
        self._ring, self._window_step = ring, window_step
        self._height = 0.0
        self._fixed = _AT_REST  # the share of the view that rests while the camera moves: the robot, or the horizon
        self._focal = Focal(None)
        self.scene = self._focal.first_scene()
        self.flow: Flow | None = None
        self._begin(0.0)

    def _begin(self, stamp: float) -> None:
        self._key_stamp = self._stamp = self._window_stamp = stamp
        self._since_key, self._twist = np.eye(4), np.zeros(6)
        self._velocity = np.zeros(3)  # over the last pair
        self._frames = 0  # since the key
        self._rest_sigma = 0.0  # how well the key matched when the camera came to rest
        self._recent, self._doubt = Recent(), Doubt()
        self.scene = self.scene.emptied()

    @property
    def lens(self) -> Lens:
        return self._focal.lens(self.scene)

    def follow(self, shots: Sequence[Shot], height: float) -> list[Sighting]:
        self._height = height
        return [self._follow(*shot) for shot in shots]

    def flush(self) -> WindowEstimate | None:
        """No last window is owed: every pair has been corrected."""
        return None

    @property
    def _told_height(self) -> float:
        return min(max(self._height, _HEIGHTS[0]), _HEIGHTS[1]) if self._height else 0.0

    def _follow(self, frame: Prepared, stamp: float, first: bool) -> Sighting:
        if first and not (self._focal.source and frame.source.continues(self._focal.source)):
            self._focal = Focal(frame.source)
            self.scene = self._focal.first_scene()
        self._focal.source = frame.source
        camera, age = frame.source.camera, stamp - self._key_stamp
        zoom, seconds = self._focal.zoom(self.scene), _LONGEST_PAIR if first else min(max(age, 0.005), _LONGEST_PAIR)
        intrinsics = camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy
        told = CameraVector(*intrinsics, seconds, self._told_height, float(not self._focal.calibrated))
        motion, parallax, as_guess = self._ring.encode([frame.marked], told)
        if first or not np.isfinite(motion).all():
            return self._restart(stamp, "" if first else NOT_FINITE)
        self.flow = flow = Flow(motion[0], frame.source.visible)
        if flow.typical_sigma > _UNMATCHED:
            return self._restart(stamp, "the image does not match the last: noise, a cut, or too fast a turn")
        if flow.share_at_rest > (_AT_REST if self._twist.any() else min(_AT_REST, self._fixed + _STAYS)):
            return self._rest(flow, stamp)
        optics = Optics(camera, frame.source.camera_from_upright[1, :2].astype(np.float32))
        try:
            return self._moving(flow, parallax.item(), as_guess[0], optics, stamp)
        except np.linalg.LinAlgError:
            return self._restart(stamp, NOT_FINITE)

    def _moving(self, flow: Flow, parallax: float, as_guess: np.ndarray, optics: Optics, stamp: float) -> Sighting:
        self._frames += 1
        age, zoom = stamp - self._key_stamp, self._focal.zoom(self.scene)
        ahead, pixels = 1 + 0.5 / self._frames, parallax * zoom * math.sqrt(optics.camera.fx * optics.camera.fy)
        admit = pixels * ahead > _PARALLAX or flow.typical_length * ahead > _FLOW or age > _AGE
        longest = 8 * parallax + 2 * flow.typical_length / (zoom * optics.camera.fx)
        prior, due, window = self._coasted(stamp, parallax, longest), admit and self._window_due(stamp), None
        if admit:
            self._ring.refer()
            self._ring.admit(fill=not self._recent.count)
        if not due:
            found = correct(flow, self.scene, optics, prior, rough=True)
            if not admit:
                covariance = self._move(found.motion, found.covariance, stamp)
                return Sighting(found.motion, self._twist, covariance, doubt=self._doubt.reason)
            due = self._window_due(stamp, hard=found.fit < _EASY_FIT or found.grip < _EASY_GRIP)
        if due:
            self._ring.stage()
            (window,), self._window_stamp = self._ring.decode(), stamp
            if not np.isfinite(window.rotation).all():
                return self._restart(stamp, NOT_FINITE)
            prior = self._decoded(window, age, longest, zoom)
            found = correct(flow, self.scene, optics, prior, rough=False)
        sighting = self._new_key(found, prior, flow, window, stamp)
        self.scene = self._focal.audit(as_guess, self._ring, self.scene, busy=due)
        return sighting

    def _restart(self, stamp: float, lost: str) -> Sighting:
        self._ring.refer()
        self._begin(stamp)
        return Sighting(lost=lost)

    def _rest(self, flow: Flow, stamp: float) -> Sighting:
        """The key stays, so that no error adds up, until the light has changed too much to match it well."""
        if not self._rest_sigma or self._twist.any():
            self._rest_sigma = flow.typical_sigma
        elif flow.typical_sigma > min(self._rest_sigma + 0.2, (self._rest_sigma + _UNMATCHED) / 2):
            self._ring.refer()
            self._rest_sigma = 0.0
        self._stamp, self._since_key, self._twist, self._frames = stamp, np.eye(4), np.zeros(6), 0
        self._key_stamp, self._velocity = max(self._key_stamp, stamp - _AGE / 2), np.zeros(3)
        return Sighting(still=True)

    def _window_due(self, stamp: float, hard: bool = False) -> bool:
        recent = self._recent
        owed = hard or recent.count < PAIRS or recent.unfused >= _SKIPS or stamp - self._window_stamp > _WINDOW_SECONDS
        return not recent.count or (owed and recent.unfused + 1 >= self._window_step)

    def _decoded(self, window: WindowEstimate, age: float, longest: float, zoom: float) -> Prior:
        unit = self._recent.units_per_depth(window, ahead=1)
        step, error = window.translation[-1] * unit, window.translation_error[-1] * unit
        # Geometry alone slowly mistakes sidesteps for turns, so a window counts for the pairs that had none, too.
        variances = np.repeat([error / 2, window.rotation_error[-1]], 3) ** 2 / (1 + self._recent.unfused)
        covariance = np.diag(variances + 1e-14)
        covariance[:3, :3] += 0.3**2 * np.outer(step, step)  # its direction is known better than its length
        focal = self._focal.reading(window, zoom, self._recent.count)
        return Prior(rigid(window.rotation[-1], step), covariance, age, longest, focal)

    def _coasted(self, stamp: float, parallax: float, longest: float) -> Prior:
        """Turning goes on as in the last frame, and travel as in the last pair.

        Frames between keys are too close for a sidestep to be told from a turn, so their own would feed on itself.
        """
        age, interval = stamp - self._key_stamp, stamp - self._stamp
        rotation, step = self._since_key[:3, :3] @ so3_exp(self._twist[3:] * interval), self._velocity * age
        step_sigma = np.full(3, 0.3 * np.linalg.norm(step) + parallax)
        turn_sigma = JOLT[3:] * interval**1.5 + np.abs(self._twist[3:]) * interval / 2 + 1e-3
        return Prior(rigid(rotation, step), np.diag(np.r_[step_sigma, turn_sigma] ** 2), age, longest)

    def _move(self, since_key: np.ndarray, covariance: np.ndarray, stamp: float) -> np.ndarray:
        """Go on to this frame, and return its twist's covariance."""
        interval, self._stamp = stamp - self._stamp, stamp
        self._twist, self._since_key = se3_log(inverse(self._since_key) @ since_key) / interval, since_key
        return _OVERCONFIDENCE * covariance / ((stamp - self._key_stamp) * interval)

    def _new_key(
        self, found: Correction, prior: Prior, flow: Flow, window: WindowEstimate | None, stamp: float
    ) -> Sighting:
        if window:
            self._doubt.update(found.fit, flow, window, self._height > 0)
        if window and found.fit < _FIT:
            motion, covariance, grip = prior.motion, prior.covariance, 0.0
            factor = 1 / self._recent.units_per_depth(window, ahead=1)
            self.scene, growth = self.scene.emptied(), -math.log(factor)
        else:
            motion, covariance, grip = found.motion, found.covariance, found.grip
            self.scene, factor, growth = found.next_scene(self.scene, flow, prior.seconds)
            self.scene = self._focal.watch(self.scene, float(np.linalg.norm(so3_log(motion[:3, :3]))))
        self._fixed += 0.2 * (flow.share_at_rest - self._fixed)
        units = np.repeat([factor, 1], 3)
        twist_covariance = self._move(motion, covariance, stamp) * np.outer(units, units)
        self._key_stamp, self._since_key, self._twist, self._frames = stamp, np.eye(4), self._twist * units, 0
        motion, reading = self._recent.add(motion, covariance, factor, growth), None
        self._velocity = motion[:3, 3] @ motion[:3, :3] / prior.seconds
        if window:
            window, reading = self._recent.join(window)
            if self._height:
                reading = reading._replace(log_metres=reading.log_metres + math.log(self._height / self._told_height))
        drift, doubt = _DRIFT + _SLIP * (1 - grip) ** 2, self._doubt.reason
        return Sighting(motion, self._twist, twist_covariance, True, window, growth, drift, reading, doubt=doubt)
