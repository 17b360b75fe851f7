"""Distance by another sensor's speeds."""

import math
from bisect import bisect_left

_SILENCE = 0.5  # seconds between speeds, beyond which nothing is known of the way between
_KEPT = 20_000  # speeds; a batch of replayed frames may lag well behind them


class Wheels:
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
