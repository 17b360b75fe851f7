"""A world with a camera's path through it, and the shots taken along that path."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.furniture import UP, distances, skinned
from fvo_ros.training.scenes.records import FLOOR, SHOT, TILE, WALLS


@dataclass(frozen=True)
class Path:
    """The optical frame's poses at knots `step` seconds apart. The camera moves linearly between them."""

    poses: np.ndarray  # (knots, 4, 4)
    step: float

    @property
    def positions(self) -> np.ndarray:
        return self.poses[:, :3, 3]

    def clear_of(self, solids: np.ndarray, margin: Any) -> np.ndarray:
        """The solids that never come within `margin` metres of the camera."""
        stride = max(1, round(0.03 / self.step))
        points, times = self.positions[::stride], np.arange(0, len(self.poses), stride) * self.step
        keep, margin = np.ones(len(solids), bool), np.broadcast_to(margin, len(solids))
        reach = np.linalg.norm(solids["half"], axis=1) + margin
        speed = np.linalg.norm(solids["velocity"], axis=1)
        for start in range(0, len(points), 64):
            here, now = points[start : start + 64], times[start : start + 64]
            gap = np.linalg.norm(solids["centre"] + solids["velocity"] * now[0] - here[0], axis=1)
            close = gap < reach + speed * np.ptp(now) + np.linalg.norm(np.ptp(here, axis=0))
            keep[close] &= distances(solids[close], here, now) > margin[close]
        return solids[keep]


@dataclass(frozen=True)
class Shell:
    """The box around a world. Outdoors its walls are a far skyline under an empty sky."""

    low: np.ndarray
    high: np.ndarray
    skins: np.ndarray
    light: np.ndarray
    outdoors: bool

    @classmethod
    def around(cls, dice: Dice, path: Path, gap: tuple[float, float], ceiling: float, plain: float) -> "Shell":
        """Each wall stands a random gap beyond the path. A ceiling of 0 means outdoors."""
        outdoors = not ceiling
        low, high = path.positions.min(0) - dice.spread(*gap, 3), path.positions.max(0) + dice.spread(*gap, 3)
        low[2], high[2] = 0, max(path.positions[:, 2].max() + 0.5, ceiling or 500)
        floor = np.arange(WALLS) == FLOOR
        ground = 10 if outdoors and path.positions[0, 2] > 1 else 2
        skins = skinned(dice, WALLS, np.where(floor, ground, 120 if outdoors else 3), np.where(floor, 0.3, plain))
        light = dice.normal(1.2 * UP)
        return cls(low, high, skins, light / np.linalg.norm(light), outdoors)


class Lens(NamedTuple):
    camera: Camera
    exposure: float = 0.0  # seconds
    readout: float = 0.0  # seconds from the first row to the last; 0 is a global shutter
    hood: tuple[float, float] = (1e9, 0.0)  # as in SHOT


class Job(NamedTuple):
    """The ray caster's input: any number of shots of one size, of any number of worlds."""

    shots: np.ndarray
    solids: np.ndarray
    path: np.ndarray  # (knots, 3, 4)

    @classmethod
    def joined(cls, jobs: Sequence["Job"]) -> "Job":
        shots, solids, path = (np.concatenate(parts) for parts in zip(*jobs))
        counts = [len(job.shots) for job in jobs]
        shots["first"] += np.repeat(np.cumsum([0] + [len(job.solids) for job in jobs[:-1]]), counts)
        shots["knot"] += np.repeat(np.cumsum([0] + [len(job.path) for job in jobs[:-1]]), counts)
        return cls(shots, solids, path)

    def lists_shape(self, height: int, width: int) -> tuple[int, ...]:
        """Of the int16 scratch array that holds each tile's solids."""
        return len(self.shots), -(-height // TILE), -(-width // TILE), int(self.shots["count"].max())


@dataclass(frozen=True)
class World:
    path: Path
    shell: Shell
    solids: np.ndarray
    sight: float = np.inf  # solids farther than this are not drawn

    def job(self, lens: Lens, knots: np.ndarray, backs: Any, textures: int) -> Job:
        """Shots at rising knots, each with the flow to `backs` knots earlier. The path must reach past them all."""
        step, camera = self.path.step, lens.camera
        blur = int((lens.exposure + lens.readout) / 2 / step) + 2
        start = int(np.min(knots - backs)) - blur
        poses = self.path.poses[start : knots[-1] + blur + 1]
        if start < 0 or knots[-1] + blur >= len(self.path.poses):
            raise ValueError("the path ends within a shot")

        solids = self.solids.copy()
        solids["centre"] += solids["velocity"] * (start * step)
        ends, duration = poses[[0, len(poses) // 2, -1], :3, 3], (len(poses) - 1) * step
        stray = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).max() * len(poses) / 4
        stray += np.linalg.norm(solids["velocity"], axis=1) * (duration / 4 + step)
        solids["near"] = distances(solids, ends, np.array([0, len(poses) // 2 * step, duration])) - 1.1 * stray
        solids = solids[solids["near"] < self.sight]
        solids = np.concatenate([self.shell.skins, solids[np.argsort(solids["near"], kind="stable")]])
        solids["texture"] %= textures
        solids["detail"] %= textures

        shots = np.zeros(len(knots), SHOT)
        for owner, names in (camera, ("fx", "fy", "cx", "cy")), (self.shell, ("low", "high", "light", "outdoors")):
            for name in names:
                shots[name] = getattr(owner, name)
        shots["count"], shots["knot"], shots["back"] = len(solids), knots - start, backs
        shots["step"], shots["time"] = step, (knots - start) * step
        shots["exposure"], shots["readout"] = lens.exposure / step, lens.readout / step / camera.height
        shots["hood"], shots["hood_bend"] = lens.hood
        return Job(shots, solids, poses[:, :3].astype(np.float32))
