"""Where the focal length comes from: a calibration for as long as it fits the images, or else the images."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from fvo_ros.geometry import so3_log
from fvo_ros.model.spec import PAIRS, SIZE, WindowEstimate
from fvo_ros.odometry.ring import Ring
from fvo_ros.odometry.scene import FOCAL, Scene
from fvo_ros.odometry.sighting import Lens
from fvo_ros.preprocess import Preprocessor

# Sigmas of the log focal length.
_CALIBRATED, _GUESSED = 0.01, 0.3
_SETTLED = 0.02
_RETOLD = 0.01  # the model is told a new estimate once it has moved this far, so that early matches mostly stand
_WANDER = 0.02  # added over a radian of turning

_REFUTED = 0.13  # a calibration that the decoder finds this far off is given up
# On a straight road all windows make the same wrong guess, so it must also be off by one of these.
_SURE, _GROSS = 4.5, 0.5  # sigmas of the best window; a log
_VAGUE = 0.09  # a sigma that marks a guess
_AUDITS = 10  # windows that are asked in a row; after these, one in ten while they agree with the calibration
_SHARED = 5.0  # consecutive windows make much the same error
_SHAPES = 0.9, 4.0  # the widths per height that the model knows
_NARROW = 35  # degrees; it has seen none under 42


def settled(scene: Scene) -> bool:
    return scene.sigma(FOCAL) < _SETTLED


class Focal:
    def __init__(self, source: Preprocessor | None) -> None:
        self.source = source
        self.calibrated = bool(source and source.calibrated)
        self._slots: deque[np.ndarray] = deque(maxlen=PAIRS)
        self._opinions: deque[tuple[float, float]] = deque(maxlen=3 * _AUDITS)  # log focal length, and its weight
        self._keys, self._wait = 0, PAIRS  # since the last audit, and until the next
        self._suspect, self._log_zoom = False, 0.0
        self._told: deque[float] = deque(maxlen=PAIRS)

    def first_scene(self) -> Scene:
        return Scene.unknown(_CALIBRATED if self.calibrated else _GUESSED)

    def zoom(self, scene: Scene) -> float:
        """The factor on the camera's focal length that the model is to be told."""
        if not self.calibrated and abs(scene.values[FOCAL] - self._log_zoom) > _RETOLD:
            self._log_zoom = float(scene.values[FOCAL])
        return math.exp(self._log_zoom)

    def reading(self, window: WindowEstimate, zoom: float, keys: int) -> tuple[float, float] | None:
        """The decoder's log focal length, which is relative to what its pairs were told, and a sigma for it."""
        if self.calibrated:
            return None
        self._told.extend([math.log(zoom)] * (1 if keys else PAIRS))
        return sum(self._told) / len(self._told) + float(window.log_focal), _SHARED * float(window.focal_error)

    def audit(self, slot: np.ndarray, ring: Ring, scene: Scene, busy: bool) -> Scene:
        """Given each key's slot as a guess, ask the decoder now and then whether the calibration can be right."""
        if not self.calibrated:
            return scene
        self._slots.append(slot)
        self._keys += 1
        # Two windows in one frame would make it late, so wait a little for a frame that has had none.
        if self._keys < self._wait + 3 * busy:
            return scene
        self._keys = 0
        window = ring.decode_other(np.stack(self._slots))
        if window.focal_error > _VAGUE and scene.flat():  # a floor alone hides the focal length, and it guesses long
            return scene
        self._opinions.append((float(window.log_focal), float(window.focal_error) ** -2))
        values, weights = np.transpose(self._opinions)
        mean = float(np.average(values, weights=weights**2))  # squared, or many guesses would outvote one turn
        self._wait = PAIRS if len(values) < _AUDITS or abs(mean) > _REFUTED else 10 * PAIRS
        guessing = min(_SURE / math.sqrt(weights.max()), math.inf if self._narrow(1) else _GROSS)
        self._suspect = len(values) >= 3 and abs(mean) > _REFUTED + 3 / math.sqrt(weights.sum())
        if not (self._suspect and abs(mean) > guessing):
            return scene
        self.calibrated = False
        return Scene.unknown(_GUESSED / 3, mean)

    def watch(self, scene: Scene, motion: np.ndarray) -> Scene:
        """After a key's motion. Old evidence fades, or an early mistake would stay for good."""
        if self.calibrated:
            return scene
        modes, turn = scene.modes.copy(), np.linalg.norm(so3_log(motion[:3, :3]))
        modes[FOCAL] *= math.sqrt(1 + _WANDER**2 * turn / scene.sigma(FOCAL) ** 2)
        return replace(scene, modes=modes)

    def _narrow(self, zoom: float) -> bool:
        focal = min(self.source.camera.fx, self.source.camera.fy) if self.source else 0
        return 2 * math.tan(math.radians(_NARROW / 2)) * focal * zoom > SIZE

    def lens(self, scene: Scene) -> Lens:
        if self.source is None:
            return Lens(None, "estimating")
        given, upright, warnings = self.source.original, self.source.camera, []
        zoom, sigma = 1.0 if self.calibrated else math.exp(scene.values[FOCAL]), scene.sigma(FOCAL)
        if self.source.calibrated and not self.calibrated:
            warnings.append(
                f"the calibration's focal length of {given.fx:.0f} pixels does not fit the images, "
                "so an estimate is used: calibrate the camera"
            )
        elif self._suspect:
            warnings.append(f"the calibration's focal length of {given.fx:.0f} pixels may be wrong: a turn will tell")
        if upright.fy < _SHAPES[0] * upright.fx:
            warnings.append("the view is taller than wide, which spoils the scale: if on its side, set image_rotation")
        elif upright.fy > _SHAPES[1] * upright.fx:
            warnings.append("the view is over four times as wide as tall, which spoils the scale: crop it less")
        if self._narrow(zoom):
            warnings.append(f"the view spans under {_NARROW} degrees, so turns pass for sidesteps: use a wider lens")
        origin = "calibration" if self.calibrated else "estimated" if settled(scene) else "estimating"
        # The filter is surer than it should be, since it takes the lens for a perfect pinhole.
        return Lens(given.fx * zoom, origin, 0.0 if self.calibrated else 3 * sigma, tuple(warnings))
