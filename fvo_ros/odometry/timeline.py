"""Decides what each stamp means: the next frame, a late one, or a new run."""

import math
from enum import Enum, auto

_JUMP_BACK = 0.5  # seconds; a frame that is less late than this is merely out of order


class Tick(Enum):
    NEXT = auto()
    DROP = auto()
    RESTART = auto()


class Timeline:
    def __init__(self, max_gap: float) -> None:
        self._max_gap = max_gap
        self._last: float | None = None
        self._stray: float | None = None  # the last stamp, if it lay far back
        self.dropped = self.restarts = 0

    def forget(self) -> None:
        self._last = self._stray = None

    def tick(self, stamp: float) -> Tick:
        last, stray, self._stray = self._last, self._stray, None
        # One stray stamp is a driver's fault. Two that advance are a looping bag, or a clock that was set back.
        new_run = last is not None and stray is not None and stray < stamp < last
        if not math.isfinite(stamp) or (last is not None and stamp <= last and not new_run):
            if last is not None and stamp < last - _JUMP_BACK:
                self._stray = stamp
            self.dropped += 1
            return Tick.DROP
        self._last = stamp
        if last is None:
            return Tick.RESTART
        if new_run or stamp - last > self._max_gap * (1 + 1e-6):
            self.restarts += 1
            return Tick.RESTART
        return Tick.NEXT
