"""Where the focal length comes from: a calibration for as long as it fits the images, or else the images."""

import math

from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.scene import FOCAL, Scene
from fvo_ros.preprocess import Preprocessor

CALIBRATED = 0.01  # the sigma of a calibration's log focal length
GUESSED = 0.3
SETTLED = 0.02
SHARED = 5.0  # consecutive windows make much the same error


class Focal:
    def __init__(self, source: Preprocessor | None = None) -> None:
        self.source = source
        self.calibrated = bool(source and source.calibrated)
        self.refuted = False
        self._told = [0.0] * PAIRS

    def first_scene(self) -> Scene:
        return Scene.unknown(CALIBRATED if self.calibrated else GUESSED)

    def told(self, scene: Scene) -> tuple[float, float]:
        """The factor on the camera's focal length that the model is to be told, and 1 if that is a guess."""
        return (1.0, 0.0) if self.calibrated else (math.exp(scene.values[FOCAL]), 1.0)

    def reading(self, window: WindowEstimate, zoom: float, keys: int) -> tuple[float, float] | None:
        """The decoder's log focal length, which is relative to what its pairs were told, and a sigma for it."""
        self._told = [*(self._told[1:] if keys > 1 else [math.log(zoom)] * (PAIRS - 1)), math.log(zoom)]
        if self.calibrated:
            return None
        return sum(self._told) / PAIRS + float(window.log_focal), SHARED * float(window.focal_error)

    def report(self, scene: Scene, source: Preprocessor | None) -> tuple[float | None, str, tuple[str, ...]]:
        if source is None:
            return None, "estimating", ()
        origin = "calibration" if self.calibrated else "estimated" if scene.sigma(FOCAL) < SETTLED else "estimating"
        return source.original.fx * self.told(scene)[0], origin, ()

    def watch(self, scene: Scene) -> Scene:
        return scene
