"""Follows the camera with a matching model. A frame enters the ring only once it has parallax to offer."""

import math
from collections.abc import Sequence

import numpy as np

from fvo_ros.geometry import inverse, rigid, se3_exp, se3_log
from fvo_ros.model.spec import PAIRS, CameraVector, WindowEstimate
from fvo_ros.odometry.correction import JOLT, Correction, Optics, Prior, correct
from fvo_ros.odometry.flow import Flow
from fvo_ros.odometry.focal import Focal
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.scene import FOCAL, Scene
from fvo_ros.odometry.sighting import Reading, Shot, Sighting
from fvo_ros.preprocess import Prepared, Preprocessor

# A frame is admitted when the next would pass one of these.
PARALLAX = 1.0  # pixels of the model's input
FLOW = 16.0  # pixels
AGE = 0.5  # seconds
AT_REST = 0.55  # a camera is still when this share of its view is
UNMATCHED = 1.0  # pixels of typical sigma
HEIGHTS = 0.2, 2.0  # metres that the model knows; any other is told as the nearest, and the world rescaled
LONGEST_PAIR = 0.25  # seconds, likewise
TRUST = 1.0


class PairTracker:
    def __init__(self, ring: Ring, window_step: int) -> None:
        self._ring, self._window_step = ring, window_step
        self.height = 0.0
        self.focal = Focal()
        self.scene: Scene = self.focal.first_scene()
        self.flow: Flow | None = None
        self._begin(0.0)

    def _begin(self, stamp: float) -> None:
        self._key_stamp = self._stamp = stamp
        self._since_key, self._twist = np.eye(4), np.zeros(6)
        self._frames = self._keys = self._unfused = 0
        # The last seven pairs as corrected, with their expected rotation and translation errors.
        self._pairs, self._errors = np.tile(np.eye(4), (PAIRS, 1, 1)), np.ones((PAIRS, 2))
        self._log_units = np.zeros(PAIRS)  # each pair's unit, in today's
        self.scene = self.scene.emptied()

    @property
    def focal_sigma(self) -> float:
        return self.scene.sigma(FOCAL)

    def lens(self, source: Preprocessor | None) -> tuple[float | None, str, tuple[str, ...]]:
        return self.focal.report(self.scene, source)

    def follow(self, shots: Sequence[Shot], height: float) -> list[Sighting]:
        self.height = height
        return [self._follow(*shot) for shot in shots]

    def flush(self) -> WindowEstimate | None:
        """Every pair has been corrected already."""
        return None

    def _follow(self, frame: Prepared, stamp: float, first: bool) -> Sighting:
        if first and not (self.focal.source and frame.source.continues(self.focal.source)):
            self.focal = Focal(frame.source)
            self.scene = self.focal.first_scene()
        camera, age = frame.source.camera, stamp - self._key_stamp
        zoom, guessed = self.focal.told(self.scene)
        height = min(max(self.height, HEIGHTS[0]), HEIGHTS[1]) if self.height else 0.0
        seconds = LONGEST_PAIR if first else min(max(age, 0.005), LONGEST_PAIR)
        told = CameraVector(camera.fx * zoom, camera.fy * zoom, camera.cx, camera.cy, seconds, height, guessed)
        motion, parallax = self._ring.encode([frame.pixels], told)
        if first:
            return self._restart(stamp)
        self.flow = flow = Flow(motion[0], frame.source.visible)
        if not (np.isfinite(motion).all() and flow.typical_sigma < UNMATCHED):
            return self._restart(stamp, "the image does not match the last: noise, a cut, or too fast a turn")
        if flow.share_at_rest > AT_REST:
            return self._rest(flow, stamp)

        self._frames += 1
        ahead = 1 + 0.5 / self._frames
        pixels = parallax.item() * math.sqrt(told.fx * told.fy)
        admit = pixels * ahead > PARALLAX or flow.typical_length * ahead > FLOW or age > AGE
        window = self._admit() if admit else None
        if window and not np.isfinite(window.rotation).all():
            return self._restart(stamp, "the model's output is not finite")
        prior = self._decoded(window, age, zoom) if window else self._coasted(stamp)
        optics = Optics(camera, frame.source.camera_from_upright[1, :2].astype(np.float32))
        found = correct(flow, self.scene, optics, prior, passes=1 if window else 2)

        interval, self._stamp = stamp - self._stamp, stamp
        self._twist = se3_log(inverse(self._since_key) @ found.motion) / interval
        self._since_key = found.motion
        covariance = found.covariance / (age * interval)
        doubt = self._doubt(found, window)
        if not admit:
            return Sighting(found.motion, self._twist, covariance, doubt=doubt)

        self.scene, factor, growth = found.next_scene(self.scene, flow, age)
        self.scene = self.focal.watch(self.scene)
        units = np.repeat([factor, 1], 3)
        self._remember(found, factor, growth)
        self._key_stamp, self._since_key, self._twist, self._frames = stamp, np.eye(4), self._twist * units, 0
        reading = None
        if window:
            window, reading = self._joined(window, math.log(self.height / height) if height else 0.0)
        covariance *= np.outer(units, units)
        drift = 0.002 + DRIFT * (1 - found.grip) ** 2
        return Sighting(
            self._pairs[-1].copy(), self._twist, covariance, True, window, growth, drift, reading, doubt=doubt
        )

    def _restart(self, stamp: float, lost: str = "") -> Sighting:
        self._ring.refer()
        self._begin(stamp)
        return Sighting(lost=lost)

    def _rest(self, flow: Flow, stamp: float) -> Sighting:
        """The key stays, so that no error adds up, until the light or the scene has changed too much to match it."""
        if flow.typical_sigma > UNMATCHED / 3 or flow.share_at_rest < AT_REST + 0.1 < stamp - self._key_stamp:
            self._ring.refer()
        self._stamp, self._since_key, self._twist, self._frames = stamp, np.eye(4), np.zeros(6), 0
        self._key_stamp = max(self._key_stamp, stamp - 2 * AGE / 3)
        return Sighting(still=True)

    def _admit(self) -> WindowEstimate | None:
        self._ring.refer()
        self._ring.admit(fill=not self._keys)
        self._keys += 1
        self._unfused += 1
        if (self._keys - 1) % self._window_step:
            return None
        self._ring.stage()
        return self._ring.decode()[0]

    def _decoded(self, window: WindowEstimate, age: float, zoom: float) -> Prior:
        unit = math.exp(self._log_units[-min(self._keys, PAIRS - 1) :].mean())  # the window's depth is an average
        step, error = window.translation[-1] * unit, window.translation_error[-1] * unit
        covariance = np.diag(np.repeat([error / 2, window.rotation_error[-1]], 3) ** 2 + 1e-14)
        covariance[:3, :3] += 0.3**2 * np.outer(step, step)  # its direction is known better than its length
        return Prior(rigid(window.rotation[-1], step), covariance, age, self.focal.reading(window, zoom, self._keys))

    def _coasted(self, stamp: float) -> Prior:
        interval = stamp - self._stamp
        sigma = JOLT * interval**1.5 + np.abs(self._twist) * interval / 2
        motion = self._since_key @ se3_exp(self._twist * interval)
        return Prior(motion, np.diag(sigma**2 + 1e-6), stamp - self._key_stamp)

    def _remember(self, found: Correction, factor: float, growth: float) -> None:
        for store in self._pairs, self._errors, self._log_units:
            store[:-1] = store[1:]
        self._pairs[-1], self._log_units[-1] = found.motion, growth
        self._errors[-1] = np.sqrt(np.diag(found.covariance).reshape(2, 3).sum(1))[::-1] * [0.6, 1.2] / TRUST
        lengths = np.append(np.full(PAIRS - 1, math.exp(-growth)), factor)
        self._pairs[:, :3, 3] *= lengths[:, None]
        self._errors[:, 1] *= lengths
        self._log_units -= growth

    def _joined(self, window: WindowEstimate, log_world: float) -> tuple[WindowEstimate, Reading]:
        """The window in today's unit with its new pairs corrected, and what it says of that unit in metres."""
        real, new, self._unfused = slice(-min(self._keys, PAIRS), None), slice(-self._unfused, None), 0
        ours, its = (np.linalg.norm(x[real], axis=1).sum() for x in (self._pairs[:, :3, 3], window.translation))
        # Where the camera has hardly moved, lengths say nothing and the two scene depths are compared instead.
        noise = NOISE * window.translation_error[real].sum() + 1e-9
        factor = (ours + noise * math.exp(self._log_units[real].mean())) / (its + noise)
        error = window.depth_error * PAIRS / min(self._keys, PAIRS) * math.hypot(1, SLOW / (its + 1e-9))
        reading = Reading(float(window.log_depth - math.log(factor) + log_world), float(error))
        window = window._replace(
            translation=window.translation * factor, translation_error=window.translation_error * factor
        )
        window.rotation[new], window.translation[new] = self._pairs[new, :3, :3], self._pairs[new, :3, 3]
        window.rotation_error[new], window.translation_error[new] = self._errors[new].T
        return window, reading

    def _doubt(self, found: Correction, window: WindowEstimate | None) -> str:
        return ""


NOISE = 1.0
SLOW = 0.02
DRIFT = 0.03
