"""Decides what becomes of each frame before a model sees it."""

import math
from typing import NamedTuple

from fvo_ros.odometry.health import BRIDGE, REPEATED, Health
from fvo_ros.odometry.sighting import Shot
from fvo_ros.odometry.timeline import Tick, Timeline
from fvo_ros.preprocess import Prepared, Preprocessor


class Arrival(NamedTuple):
    shot: Shot
    dropped: bool = False
    fault: str = ""  # why it shows nothing new

    @property
    def usable(self) -> bool:
        return not (self.dropped or self.fault)


class Admission:
    def __init__(self, max_gap: float, health: Health) -> None:
        self.timeline, self._health = Timeline(max_gap), health
        self._source: Preprocessor | None = None  # of the window's frames; None once the window is broken
        self._good_stamp = -math.inf

    def restart(self) -> None:
        self.timeline.forget()

    def receive(self, frame: Prepared, stamp: float) -> Arrival:
        tick = self.timeline.tick(stamp)
        if tick is Tick.DROP:
            return Arrival(Shot(frame, stamp, False), dropped=True)
        fault = self._health.inspect(frame.pixels, stamp)
        if tick is Tick.RESTART or (fault and fault != REPEATED and stamp - self._good_stamp > BRIDGE):
            self._source = None
        if fault and not (fault == REPEATED and self._source is None):
            return Arrival(Shot(frame, stamp, False), fault=fault)
        first = self._source is None or not frame.source.continues(self._source)
        self._source, self._good_stamp = frame.source, stamp
        return Arrival(Shot(frame, stamp, first))
