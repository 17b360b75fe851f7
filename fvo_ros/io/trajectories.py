"""Poses over time, and their files: TUM, KITTI, EuRoC, and tables whose header names the columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fvo_ros.errors import InputError
from fvo_ros.geometry import from_quaternion, procrustes, rigid, so3_exp, so3_log, to_quaternion
from fvo_ros.io.tables import Table, read_table

NEAR = 0.01  # seconds within which a pose stands for a stamp beside a gap
_COLUMNS = [
    r".*(time|stamp).*|t|ts|secs?",
    *(rf"(t|p|pos|p_rs_r|.*position|.*translation)?[._ ]?{axis}" for axis in "xyz"),
    *(rf"(q|quat|quaternion|q_rs|rot|.*orientation|.*rotation)[._ ]?{axis}" for axis in "xyzw"),
]


@dataclass(frozen=True)
class Trajectory:
    stamps: np.ndarray  # (N,) seconds
    poses: np.ndarray  # (N, 4, 4), world from the moving frame

    @classmethod
    def tidy(cls, stamps: ArrayLike, poses: ArrayLike) -> "Trajectory":
        """In time order, without repeated stamps or the non-finite poses by which trackers mark a loss."""
        stamps, poses = np.asarray(stamps, float), np.asarray(poses, float).reshape(-1, 4, 4)
        known = np.isfinite(poses).all((1, 2))
        stamps, first = np.unique(stamps[known], return_index=True)
        poses = poses[known][first]
        return cls(stamps, rigid(procrustes(poses[:, :3, :3]), poses[:, :3, 3]))

    def __len__(self) -> int:
        return len(self.stamps)

    def of(self, moving_from_other: np.ndarray) -> "Trajectory":
        """The trajectory of another frame that is fixed to the moving one."""
        return Trajectory(self.stamps, self.poses @ moving_from_other)

    def at(self, stamps: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """A pose for each stamp, interpolated, and whether it can be trusted: gaps and ends are not bridged."""
        stamps = np.asarray(stamps, float)
        if len(self) < 2:
            return np.tile(np.eye(4), (len(stamps), 1, 1)), np.zeros(len(stamps), bool)
        after = np.searchsorted(self.stamps, stamps).clip(1, len(self) - 1)
        start, end = self.stamps[after - 1], self.stamps[after]
        longest = np.clip(2.5 * np.median(np.diff(self.stamps)), 0.1, 1.05)
        bridged = (start <= stamps) & (stamps <= end) & (end - start <= longest)
        found = bridged | (np.minimum(abs(stamps - start), abs(stamps - end)) <= NEAR)
        share = ((stamps - start) / (end - start)).clip(0, 1)[:, None]
        a, b = self.poses[after - 1], self.poses[after]
        turn = so3_exp(share * so3_log(a[:, :3, :3].swapaxes(1, 2) @ b[:, :3, :3]))
        return rigid(a[:, :3, :3] @ turn, (1 - share) * a[:, :3, 3] + share * b[:, :3, 3]), found


def by_frame(poses: np.ndarray, stamps: np.ndarray, source: Path) -> Trajectory:
    """From poses that have no stamps, one for each frame."""
    if len(poses) != len(stamps):
        raise InputError(f"{source} has {len(poses)} poses without stamps, but there are {len(stamps)} frames")
    return Trajectory.tidy(stamps, poses)


def quaternion_poses(table: Table, columns: list[int]) -> np.ndarray:
    """From the columns that hold x y z qx qy qz qw. An all-zero quaternion marks a lost pose."""
    values = table.numbers(columns)
    size = np.linalg.norm(values[:, 3:], axis=1)
    if (wrong := (abs(size - 1) > 0.05) & (size > 0)).any():
        row = int(wrong.argmax())
        raise table.fault(row, f"the quaternion's length is {size[row]:.3g}, not 1: are these t x y z qx qy qz qw?")
    values[size == 0] = np.nan
    return rigid(from_quaternion(values[:, 3:]), values[:, :3])


def _named_columns(table: Table) -> list[int] | None:
    # rostopic's CSV has the time of receipt first, and the header's stamp later.
    names = sorted(enumerate(table.names), key=lambda column: "header.stamp" not in column[1])
    found = [[i for i, name in names if re.fullmatch(pattern, name)] for pattern in _COLUMNS]
    return [matches[0] for matches in found] if all(found) else None


def read_trajectory(path: Path, frame_stamps: Callable[[], np.ndarray]) -> tuple[Trajectory, str]:
    """Also which frame the format describes by convention: "camera", or "body" for EuRoC's.

    `frame_stamps` is called for a KITTI file, which has none of its own.
    """
    table = read_table(path)
    width, columns = len(table.rows[0]), _named_columns(table)
    euroc = "q_rs_w" in table.names or (not columns and width == 17)
    if not columns and width == 12:
        matrices = table.numbers().reshape(-1, 3, 4)
        turns = matrices[:, :, :3]
        if (wrong := abs(turns @ turns.swapaxes(1, 2) - np.eye(3)).max((1, 2)) > 0.05).any():
            raise table.fault(int(wrong.argmax()), "these 12 numbers are not a 3 x 4 pose, as KITTI files hold")
        return by_frame(rigid(turns, matrices[:, :, 3]), frame_stamps(), path), "camera"
    if not columns:
        if width not in (8, 17):
            raise table.fault(0, f"{width} values, but TUM files have 8, KITTI 12 and EuRoC 17")
        if width == 8 and table.commas and not table.names and float(table.rows[-1][0]) > 1e17:
            raise InputError(
                f"{path} does not say whether qw comes first or last: add a header such as t,x,y,z,qw,qx,qy,qz"
            )
        w_first = euroc or (bool(table.names) and table.names[4].endswith("w"))
        columns = [0, 1, 2, 3, 5, 6, 7, 4] if w_first else list(range(8))
    trajectory = Trajectory.tidy(table.stamps(columns[0]), quaternion_poses(table, columns[1:]))
    return trajectory, "body" if euroc else "camera"


def write_tum(path: Path, trajectory: Trajectory) -> None:
    poses = trajectory.poses
    np.savetxt(path, np.c_[trajectory.stamps, poses[:, :3, 3], to_quaternion(poses[:, :3, :3])], "%.9f")


def write_kitti(path: Path, trajectory: Trajectory) -> None:
    np.savetxt(path, trajectory.poses[:, :3].reshape(-1, 12), "%.9e")
