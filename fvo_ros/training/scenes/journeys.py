"""Long paths, and worlds built to fit them."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from fvo_ros.geometry import BODY_FROM_OPTICAL, rigid, so3_exp
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.furniture import (
    UP,
    about_z,
    clutter,
    desk,
    fittings,
    heading,
    skinned,
    street,
    travellers,
)
from fvo_ros.training.scenes.records import FLOOR
from fvo_ros.training.scenes.world import Path, Shell, World

Leg = tuple[float, float, float]  # seconds, speed, yaw rate
_ROOM = 7.0  # metres between a building's partitions
_TABLE = np.array([1.0, 0, 0])


def looking(yaw: np.ndarray | float, pitch: np.ndarray | float, roll: np.ndarray | float) -> np.ndarray:
    """The optical frame of a camera turned left by yaw and up by pitch."""
    return about_z(yaw) @ BODY_FROM_OPTICAL[:3, :3] @ so3_exp(np.multiply.outer(pitch, (1.0, 0, 0))) @ about_z(roll)


def wheeled(yaw: np.ndarray, speed: np.ndarray, tilt: np.ndarray, step: float) -> np.ndarray:
    """A base's poses from its heading, forward speed and (n, 3) small shake at each knot."""
    travel = heading((yaw[1:] + yaw[:-1]) / 2) * (speed[:-1, None] * step)
    return rigid(about_z(yaw) @ so3_exp(tilt), np.concatenate([np.zeros((1, 3)), travel.cumsum(0)]))


def _legs(dice: Dice, speed: float, car: bool, turns_in_place: bool) -> Iterator[Leg]:
    yaw = 0.0
    while True:
        seconds, bend = dice.uniform(3, 9), dice.normal(0, 0.04 if car else 0.08)
        yield seconds, speed * dice.uniform(0.75, 1.25), bend
        yaw += seconds * bend
        # Turning back towards the first heading keeps the path from crossing itself much.
        angle, rate = -np.copysign(dice.uniform(0.6, 1.8), yaw), dice.uniform(0.3, 0.45) * (1 if car else 1.8)
        yaw += angle
        if turns_in_place and dice.chance(0.7):
            yield from [(1, 0, 0), (abs(angle) / rate, 0, np.copysign(rate, angle)), (1, 0, 0)]
        else:
            yield abs(angle) / rate, min(speed * 0.7, 6), np.copysign(rate, angle)


def drive(dice: Dice, times: np.ndarray, speed: float, car: bool, turns_in_place: bool) -> np.ndarray:
    """A base's poses along straights and corners."""
    step, ends, commands = times[1] - times[0], [times[0]], []
    for seconds, *command in _legs(dice, speed, car, turns_in_place):
        ends.append(ends[-1] + seconds)
        commands.append(command)
        if ends[-1] > times[-1]:
            break
    motion = np.array(commands)[np.searchsorted(ends, times, "right") - 1]
    for _ in range(2):  # gentle changes of speed
        motion = uniform_filter1d(motion, max(1, round((1.5 if car else 0.45) / step)), axis=0, mode="nearest")
    shake = dice.waves(times, 8, 30) * (4e-4, 4e-4, 1e-4) + dice.waves(times, 1, 7) * (1.5e-3, 1.5e-3, 0)
    return wheeled(motion[:, 1].cumsum() * step, motion[:, 0], shake * motion[:, :1] / speed, step)


def spin(times: np.ndarray, seconds: float) -> np.ndarray:
    """A base's poses in one whole turn to the left, from rest to rest."""
    rate = np.clip(np.minimum(times, seconds - times) / (0.1 * seconds), 0, 1)
    return rigid(about_z(2 * np.pi * rate.cumsum() / rate.sum()), 0)


def carry(dice: Dice, times: np.ndarray, speed: float, height: float, at_desk: bool) -> np.ndarray:
    """A hand-held camera's poses: over a desk, or around a room."""

    def wander(size: np.ndarray, pace: float) -> np.ndarray:
        """Three incommensurate sines an axis, so that the path is bounded and never repeats."""
        rates = pace * np.array([[0.45], [1], [2.3]]) * dice.uniform(0.8, 1.25, (3, 3))
        sines = np.sin(times[:, None, None] * rates + dice.uniform(0, 2 * np.pi, (3, 3)))
        return size * (np.array([0.6, 0.3, 0.1]) @ sines)

    size = np.array([0.35, 0.9, 0.2] if at_desk else [1.8, 1.8, 0.3])
    position = wander(size, speed / (0.33 * np.linalg.norm(size))) + UP * height
    turn = wander(np.array([0.5, 0.25, 0.2] if at_desk else [2.2, 0.3, 0.15]), speed * (3 if at_desk else 1.2))
    turn += dice.waves(times, 2, 9) * 0.012 + dice.waves(times, 10, 45) * 0.002
    if at_desk:
        turn[:, 0] -= np.arctan2(position[:, 1], 1.4)
    return rigid(looking(turn[:, 0], turn[:, 1] - (0.6 if at_desk else 0.25), turn[:, 2]), position)


def _shell(dice: Dice, path: Path, gap: tuple[float, float], ceiling: float, plain_walls: bool) -> Shell:
    shell = Shell.around(dice, path, gap, ceiling, 1.0 if plain_walls else 0.25)
    # A short window may have a blank floor, but a whole journey over one would be a special case.
    shell.skins["contrast"][FLOOR] = dice.uniform(0.3, 0.8)
    return shell


def _passers_by(dice: Dice, path: Path, cars: bool) -> np.ndarray:
    """Every few seconds someone crosses the view, or a car passes, on a straight line of their own."""
    knots = np.arange(0, len(path.poses), max(1, round(3 / path.step)))
    count, ahead = len(knots), path.poses[knots, :3, 2]
    facing = np.arctan2(ahead[:, 1], ahead[:, 0])
    forward = dice.uniform(1.5, 4, (count, 1)) * (7 if cars else 1)
    aside = 3.3 if cars else dice.normal(0, 0.5, (count, 1))
    places = path.positions[knots] + heading(facing) * forward + heading(facing + np.pi / 2) * aside
    course = facing + (np.pi if cars else dice.uniform(0, 2 * np.pi, count))
    velocities = heading(course) * dice.uniform(0.5, 1.4, (count, 1)) * (10 if cars else 1)
    return travellers(dice, places - velocities * (knots[:, None] * path.step), velocities, course, cars)


def room(dice: Dice, path: Path, at_desk: bool, plain_walls: bool, people: bool) -> World:
    shell = _shell(dice, path, (1.8, 4), dice.uniform(2.5, 3.4), plain_walls)
    places = dice.uniform(shell.low, shell.high, (70, 3)) * (1, 1, 0)
    parts = [clutter(dice, places, 1, 0.25), fittings(dice, 8 if plain_walls else 35, shell.low, shell.high, 1, 0.25)]
    parts += [_passers_by(dice, path, cars=False)] if people else []
    solids = path.clear_of(np.concatenate(parts), 0.7)
    if at_desk:
        solids = np.concatenate([solids, path.clear_of(desk(dice, 55, _TABLE, 0.2), 0.25)])
    return World(path, shell, solids)


def _partition(dice: Dice, path: Path, start: np.ndarray, axis: int, ceiling: float, plain: float) -> np.ndarray:
    """One side of a room, in as many pieces as leave a doorway wherever the path meets it."""
    direction, spots = np.eye(3)[axis], np.linspace(0, _ROOM, 71)
    offsets = path.positions[:, :2] - start[:2]
    crossings = offsets[np.abs(offsets[:, 1 - axis]) < 0.6, axis]
    solid = np.abs(spots[:, None] - crossings).min(1, initial=np.inf) > 0.7
    edges = np.flatnonzero(np.diff(solid, prepend=False, append=False)).reshape(-1, 2)
    begin, end = spots[edges[:, 0]], spots[edges[:, 1] - 1]
    pieces = skinned(dice, 1, 3, plain).repeat(len(edges))
    pieces["centre"] = start + np.outer((begin + end) / 2, direction) + UP * ceiling / 2
    pieces["half"] = np.outer((end - begin) / 2, direction) + np.array([0.05, 0.05, ceiling / 2])
    return pieces


def building(dice: Dice, path: Path, plain_walls: bool, people: bool) -> World:
    """A grid of furnished rooms, wherever the path comes near."""
    shell = _shell(dice, path, (2 * _ROOM, 2 * _ROOM), dice.uniform(2.6, 3.6), plain_walls)
    ceiling, plain = shell.high[2], 1.0 if plain_walls else 0.25
    origin = -_ROOM * dice.uniform(0.3, 0.7, 2)
    visited = np.unique((path.positions[:, :2] - origin) // _ROOM, axis=0)
    cells = np.unique((visited[:, None] + np.mgrid[-1:2, -1:2].reshape(2, 9).T).reshape(-1, 2), axis=0)
    coarse = Path(path.poses[:: max(1, round(0.05 / path.step))], 0.05)
    walls, things = [], []
    for cell in cells:
        low = np.append(origin + cell * _ROOM, 0)
        high = low + np.array([_ROOM, _ROOM, ceiling])
        walls += [_partition(dice, coarse, low, axis, ceiling, plain) for axis in (0, 1)]
        things.append(clutter(dice, dice.uniform(low, high, (14 if plain_walls else 30, 3)) * (1, 1, 0), 1, 0.25))
        things.append(fittings(dice, 3 if plain_walls else 12, low, high, 1, 0.25))
    things += [_passers_by(dice, path, cars=False)] if people else []
    # Nothing may stand under the camera either: that is where the robot is.
    floor_level = Path(rigid(path.poses[:, :3, :3], path.positions * (1, 1, 0) + 0.1 * UP), path.step)
    solids = floor_level.clear_of(path.clear_of(np.concatenate(things), 0.5), 0.4)
    return World(path, shell, np.concatenate([*walls, solids]), sight=5 * _ROOM)


def town(dice: Dice, path: Path, plain_walls: bool, traffic: bool) -> World:
    """Stretches of street, bent to follow the path and running on past its ends."""
    steps = np.diff(path.positions, axis=0)
    mileage = np.linalg.norm(steps, axis=1).cumsum()
    course = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
    starts = np.arange(-50, mileage[-1] + 150, 75)
    plain = 0.8 if plain_walls else 0.2
    solids = np.concatenate([street(dice, dice.uniform(start, start + 75, 70), plain) for start in starts])
    along, aside, up = solids["centre"].T.copy()
    knots = np.searchsorted(mileage, along).clip(max=len(mileage) - 1)
    turn = about_z(course[knots])
    local = np.stack([along - mileage[knots], aside, up], 1)
    solids["centre"] = path.positions[knots] * (1, 1, 0) + (turn @ local[..., None])[..., 0]
    solids["axes"] = turn @ solids["axes"]
    if traffic:
        solids = np.concatenate([solids, _passers_by(dice, path, cars=True)])
    return World(path, _shell(dice, path, (150, 400), 0, False), path.clear_of(solids, 1.5), sight=250)
