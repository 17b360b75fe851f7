"""What one pass of the odometry over one recording leaves."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from fvo_ros.io.trajectories import Trajectory
from fvo_ros.odometry.estimate import Estimate, State
from fvo_ros.settings import Settings

STATES = list(State)
# An Estimate's fields, and the seconds from the frame's arrival to its pose.
LIVE = np.dtype(
    [
        ("stamp", float),
        ("pose", float, (4, 4)),
        ("twist", float, 6),
        ("pose_covariance", float, (6, 6)),
        ("twist_covariance", float, (6, 6)),
        ("state", np.int64),
        ("latency", float),
    ]
)
FINAL = np.dtype([("stamp", float), ("pose", float, (4, 4))])


class Spool:
    """Records kept in a file, so that memory does not grow with the recording."""

    def __init__(self, dtype: np.dtype, file: IO[bytes] | None = None) -> None:
        self._dtype, self._file = dtype, file or tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, record: tuple) -> None:
        self._file.write(np.array(record, self._dtype).tobytes())

    def close(self) -> np.ndarray:
        with self._file as file:
            count = file.seek(0, 2) // self._dtype.itemsize
            file.flush()
            return np.memmap(file, self._dtype, "r", shape=count) if count else np.zeros(0, self._dtype)


def live_record(e: Estimate, latency: float) -> tuple:
    return e.stamp, e.pose, e.twist, e.pose_covariance, e.twist_covariance, STATES.index(e.state), latency


@dataclass
class Run:
    settings: Settings
    records: np.ndarray  # of LIVE, one for each frame that gave a pose
    final: Trajectory | None  # None through the node, which publishes only live poses
    frames: int  # that the recording offered
    seconds: float  # of wall time
    peak_memory: int  # bytes resident in the process that ran the odometry
    engine: str
    scale_source: str
    warnings: list[str] = field(default_factory=list)
    fault: str = ""  # what ended it early

    @property
    def live(self) -> Trajectory:
        return Trajectory(np.asarray(self.records["stamp"]), np.asarray(self.records["pose"]))

    @property
    def lost(self) -> np.ndarray:
        return np.asarray(self.records["state"]) == STATES.index(State.LOST)

    def estimates(self) -> Iterator[Estimate]:
        for stamp, pose, twist, of_pose, of_twist, state, _ in np.asarray(self.records):
            yield Estimate(float(stamp), pose, twist, of_pose, of_twist, STATES[state])
