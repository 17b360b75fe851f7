"""The scale by another sensor's speeds."""

import math
import statistics
from bisect import bisect_left
from collections import deque

from fvo_ros.model.spec import FRAMES

_SILENCE = 0.5  # seconds between speeds, beyond which nothing is known of the way between
_KEPT = 20_000  # speeds; a batch of replayed frames may lag well behind them
_CREEP = 0.02  # m/s; slower wheels, as in a turn on the spot, say nothing of the scale
_MEMORY = 6.0  # seconds of driving that vote; slip for under half of them is outvoted


class Odometer:
    """Distance from speeds."""

    def __init__(self) -> None:
        self._stamps: list[float] = []
        self._speeds: list[float] = []
        self._distances: list[float] = []

    def add(self, stamp: float, speed: float) -> None:
        if not (math.isfinite(stamp) and math.isfinite(speed)):
            return
        seconds = stamp - self._stamps[-1] if self._stamps else math.inf
        if -_SILENCE < seconds <= 0:
            return
        fresh = not 0 < seconds <= _SILENCE
        for store in self._stamps, self._speeds, self._distances:
            del store[: len(store) if fresh else _KEPT * (len(store) >= 2 * _KEPT)]
        self._distances.append(0.0 if fresh else self._distances[-1] + seconds * (self._speeds[-1] + abs(speed)) / 2)
        self._stamps.append(stamp)
        self._speeds.append(abs(speed))

    def distance(self, start: float, end: float) -> float | None:
        """None unless the speeds cover that time. The newest may be a little older than the image."""
        if not self._stamps or start < self._stamps[0] - _SILENCE / 5 or end > self._stamps[-1] + _SILENCE / 2:
            return None
        return self._at(end) - self._at(start)

    def _at(self, stamp: float) -> float:
        before = max(bisect_left(self._stamps, stamp) - 1, 0)
        return self._distances[before] + self._speeds[before] * (stamp - self._stamps[before])


class WheelScale:
    """Each key votes with the wheels' distance over its own last few steps, and the median wins."""

    def __init__(self) -> None:
        self.odometer = Odometer()
        self.log_metres: float | None = None  # per unit; None until the wheels speak, and once they have gone quiet
        self._unit = 0.0  # log of the unit in the first one, which votes are kept in
        self._path: deque[tuple[float, float, float]] = deque(maxlen=FRAMES)  # each key's stamp, step and unit
        self._votes: deque[tuple[float, float]] = deque(maxlen=2000)
        self._driven = self._voted = 0.0  # seconds in motion: in all, and up to the last vote

    def interrupt(self) -> None:
        """The unit has been lost, and with it the meaning of the votes."""
        self._path.clear()
        self._votes.clear()

    def add_key(self, stamp: float, step: float, growth: float) -> None:
        self._unit += growth
        if self.log_metres is not None:
            self.log_metres += growth
        self._path.append((stamp, step, self._unit))
        if len(self._path) < 2:
            return
        (start, _, _), *steps = self._path
        length = sum(step * math.exp(unit - self._unit) for _, step, unit in steps)
        distance, seconds = self.odometer.distance(start, stamp), min(stamp - self._path[-2][0], _SILENCE)
        if distance is None:
            self._driven += seconds
            if self._driven - self._voted > _MEMORY:
                self.log_metres = None
        elif distance > _CREEP * (stamp - start) and length > 0:
            self._driven = self._voted = self._driven + seconds
            self._votes.append((self._driven, math.log(distance / length) - self._unit))
            while self._votes[0][0] < self._driven - _MEMORY:
                self._votes.popleft()
            self.log_metres = statistics.median(vote for _, vote in self._votes) + self._unit
