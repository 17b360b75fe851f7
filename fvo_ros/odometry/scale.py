"""Metres per unit: a Kalman filter on its logarithm, read off the model or measured by the wheels."""

import math
import statistics
from collections import deque

import numpy as np

from fvo_ros.model.spec import FRAMES
from fvo_ros.odometry.sighting import Reading, Sighting
from fvo_ros.odometry.wheels import Wheels

# Consecutive windows see the same scene and make the same error, so this many count as one.
SHARED_GUESS, SHARED_HEIGHT = 40.0, 4.0
HEIGHT_DRIFT = 0.008
_CREEP = 0.02  # m/s; slower wheels, as in a turn on the spot, say nothing of the scale
_WHEEL_MEMORY = 6.0  # seconds of driving; slip for under half of it is outvoted
# The sigma of the scale, as a share, that no averaging removes.
_SIGMAS = {"wheel odometry": 0.04, "camera height": 0.04, "scale setting": 0.12, "model's guess": 0.25}


class Scale:
    def __init__(self, factor: float, wheels: Wheels) -> None:
        self._factor, self._wheels = factor, wheels
        self.height_known = False
        self._log, self._variance = 0.0, math.inf  # the model's opinion
        self._unit = 0.0  # log of the unit, in the one that the votes were first cast in
        self._votes: deque[tuple[float, float]] = deque(maxlen=1000)  # seconds driven, log metres per first unit
        self._by_wheels: float | None = None
        self._driven = self._voted = 0.0  # seconds in motion: in all, and up to the last vote
        self._path: deque[tuple[float, float, float]] = deque(maxlen=FRAMES)  # each key's stamp, step and unit

    @property
    def metres(self) -> float:
        if self._by_wheels is not None:
            return math.exp(self._by_wheels + self._unit)
        return math.exp(self._log) * (self._factor or 1)

    @property
    def source(self) -> str:
        if self._by_wheels is not None:
            return "wheel odometry"
        return "camera height" if self.height_known else "scale setting" if self._factor else "model's guess"

    @property
    def sigma(self) -> float:
        unsure = self._variance if self.source == "camera height" else 0.0
        return math.sqrt(_SIGMAS[self.source] ** 2 + min(unsure, 0.1))

    def loosen(self) -> None:
        """After a break the scene is probably as deep as it was, but no more than probably."""
        self._variance += 0.3**2
        self._votes.clear()
        self._path.clear()

    def update(self, sighting: Sighting) -> None:
        self._log += sighting.growth
        self._unit += sighting.growth
        self._variance += sighting.drift**2 + self.height_known * sighting.admitted * HEIGHT_DRIFT**2
        if sighting.reading:
            self._read(sighting.reading)

    def _read(self, reading: Reading) -> None:
        noise = reading.error**2 * (SHARED_HEIGHT if self.height_known else SHARED_GUESS)
        total = 1 / self._variance + 1 / noise
        self._log += (reading.log_metres - self._log) / noise / total
        self._variance = 1 / total

    def measure(self, sighting: Sighting, stamp: float) -> None:
        """Let the wheels say how many metres the last few keys' path was."""
        if not sighting.admitted:
            return
        self._path.append((stamp, float(np.linalg.norm(sighting.since_key[:3, 3])), self._unit))
        if len(self._path) < 2:
            return
        start, *rest = self._path
        length = sum(step * math.exp(unit - self._unit) for _, step, unit in rest)
        distance, seconds = self._wheels.distance(start[0], stamp), min(stamp - self._path[-2][0], 0.5)
        if distance is None:
            self._driven += seconds
            if self._by_wheels is not None and self._driven - self._voted > _WHEEL_MEMORY:  # they have gone quiet
                self._log, self._by_wheels = math.log(self.metres / (self._factor or 1)), None
        elif distance > _CREEP * (stamp - start[0]) and length > 0:
            self._driven = self._voted = self._driven + seconds
            self._votes.append((self._driven, math.log(distance / length) - self._unit))
            while self._votes[0][0] < self._driven - _WHEEL_MEMORY:
                self._votes.popleft()
            self._by_wheels = statistics.median(vote for _, vote in self._votes)
