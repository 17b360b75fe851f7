"""Metres per unit: a Kalman filter on its logarithm, fed by the model, unless the wheels measure it."""

import math

import numpy as np

from fvo_ros.odometry.sighting import Reading, Sighting
from fvo_ros.odometry.wheels import WheelScale

# Consecutive windows see the same scene and make the same error, so this many count as one.
_SHARED_GUESS, _SHARED_HEIGHT = 40.0, 4.0
_TRAVEL_DRIFT = 0.5  # sigma per scene depth of a step: the longer the steps, the sooner the view is wholly new
_SLIPPED = 5.0  # sigmas between reading and filter, beyond which the carry is taken to have failed
# The sigma of the scale, as a share, that no averaging removes.
_SIGMAS = {"wheel odometry": 0.03, "camera height": 0.03, "scale setting": 0.12, "model's guess": 0.25}


class Scale:
    def __init__(self, factor: float) -> None:
        self._factor = factor
        self.wheels = WheelScale()
        self.height_known = False
        self._log, self._variance = 0.0, math.inf

    @property
    def metres(self) -> float:
        return math.exp(self._log) * (self._factor or 1)

    @property
    def source(self) -> str:
        if self.wheels.log_metres is not None:
            return "wheel odometry"
        return "camera height" if self.height_known else "scale setting" if self._factor else "model's guess"

    @property
    def sigma(self) -> float:
        source = self.source
        return math.sqrt(_SIGMAS[source] ** 2 + (source == "camera height") * min(self._variance, 0.1))

    def loosen(self) -> None:
        """After a break the scene is probably as deep as it was, but no more than probably."""
        self._variance += 0.3**2
        self.wheels.interrupt()

    def update(self, sighting: Sighting, stamp: float) -> None:
        if not sighting.admitted:
            return
        step = float(np.linalg.norm(sighting.since_key[:3, 3]))
        self._log += sighting.growth
        self._variance += sighting.drift**2 + (_TRAVEL_DRIFT * step) ** 2
        if sighting.reading:
            self._read(sighting.reading)
        self.wheels.add_key(stamp, step, sighting.growth)
        if self.wheels.log_metres is not None:
            self._log = self.wheels.log_metres - math.log(self._factor or 1)

    def _read(self, reading: Reading) -> None:
        surprise = reading.log_metres - self._log
        if surprise**2 > _SLIPPED**2 * (reading.error**2 + self._variance):
            self._variance += surprise**2
        noise = reading.error**2 * (_SHARED_HEIGHT if self.height_known else _SHARED_GUESS) + 1e-12
        self._variance = 1 / (1 / self._variance + 1 / noise)
        self._log += surprise * self._variance / noise
