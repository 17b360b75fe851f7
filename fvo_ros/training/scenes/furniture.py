"""Boxes and ellipsoids that stand for furniture, people, buildings, trees and traffic."""

from typing import Any

import numpy as np

from fvo_ros.geometry import so3_exp
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.records import SOLID, TEXTURE

UP = np.array([0.0, 0, 1])


def about_z(angle: Any) -> np.ndarray:
    return so3_exp(np.multiply.outer(angle, UP))


def heading(angle: Any) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle), np.zeros_like(angle)], -1)


def skinned(dice: Dice, count: int, metres: Any, plain: Any) -> np.ndarray:
    """Upright boxes of no size, with patterns about `metres` across. A share `plain` has almost none."""
    solids = np.zeros(count, SOLID)
    solids["axes"] = np.eye(3)
    solids["texture"], solids["detail"] = dice.integers(1 << 30, size=(2, count))  # wrapped to the bank's size later
    solids["density"] = TEXTURE / (metres * dice.spread(0.35, 4, count))
    flat = dice.chance(plain, count)
    solids["contrast"] = np.where(flat, dice.spread(0.01, 0.15, count), dice.spread(0.25, 1.6, count))
    solids["grain"] = np.where(flat, dice.spread(0.005, 0.06, count), dice.spread(0.02, 0.5, count))
    solids["albedo"] = dice.uniform(0.08, 0.95, count)
    solids["gloss"] = dice.chance(0.15, count) * dice.uniform(0.1, 0.8, count)
    solids["offset"] = dice.uniform(0, TEXTURE, (count, 2))
    solids["turn"] = heading(dice.chance(0.4, count) * dice.uniform(0, np.pi, count))[:, :2]
    return solids


def _scattered(dice: Dice, count: int, metres: float, plain: float) -> np.ndarray:
    """Some round, some turned, a few tumbled."""
    solids = skinned(dice, count, metres, plain)
    solids["round"] = dice.chance(0.2, count)
    turns = np.outer(dice.chance(0.5, count) * dice.uniform(0, np.pi, count), UP)
    solids["axes"] = so3_exp(np.where(dice.chance(0.15, (count, 1)), dice.normal(size=(count, 3)), turns))
    return solids


def clutter(dice: Dice, places: np.ndarray, grow: float, plain: float, moving: float = 0.0) -> np.ndarray:
    """Cupboards, poles and small things at the given (n, 3) places on the floor. A share `moving` moves."""
    count = len(places)
    solids = _scattered(dice, count, 1.2 * grow, plain)
    smallest = np.array([[0.15, 0.15, 0.15], [0.015, 0.015, 0.4], [0.03, 0.03, 0.02]])
    largest = np.array([[0.8, 0.6, 1.0], [0.1, 0.1, 1.4], [0.35, 0.35, 0.3]])
    sort = dice.choice(3, count, p=[0.36, 0.14, 0.5])
    half = dice.spread(smallest[sort], largest[sort]) * grow
    moves = dice.chance(moving, count)
    walks = moves & dice.chance(0.4, count)
    half[walks], solids["axes"][walks] = (0.22, 0.22, 0.88), np.eye(3)
    raised = (sort == 2) & ~walks & dice.chance(0.5, count)
    solids["half"] = half
    solids["centre"] = places + np.outer(np.where(raised, dice.uniform(0, 1.5 * grow, count), half[:, 2]), UP)
    solids["velocity"] = dice.normal(0, (1, 1, 0.2), (count, 3)) * (moves * dice.spread(0.05, 0.8, count))[:, None]
    return solids


def fittings(dice: Dice, count: int, low: np.ndarray, high: np.ndarray, grow: float, plain: float) -> np.ndarray:
    """Shelves and pictures on the walls of the room between two corners."""
    solids = skinned(dice, count, 1.2 * grow, plain)
    solids["half"] = dice.spread(0.1, (0.8, 0.8, 0.9), (count, 3)) * grow
    solids["centre"] = dice.uniform(low, high * (1, 1, 0.75), (count, 3))
    each, axis = np.arange(count), dice.integers(2, size=count)
    solids["centre"][each, axis] = np.where(dice.chance(0.5, count), low[axis], high[axis])
    solids["half"][each, axis] = dice.spread(0.01, 0.5, count)
    return solids


def desk(dice: Dice, count: int, place: np.ndarray, plain: float) -> np.ndarray:
    """A table top above a place on the floor, and then the things on it."""
    top = skinned(dice, 1, 1.0, plain)
    length, width, height = dice.uniform((0.5, 0.5, 0.7), (1.2, 1.2, 0.8))
    top["half"], top["centre"] = (length, width, 0.03), place + UP * (height - 0.03)
    things = _scattered(dice, count, 0.5, plain)
    things["half"] = dice.spread((0.02, 0.015, 0.003), (0.22, 0.15, 0.1), (count, 3))
    tall = dice.chance(0.12, count)
    things["half"][tall, 2] = dice.uniform(0.12, 0.25, tall.sum())
    things["centre"] = place + dice.uniform(-1, 1, (count, 3)) * (length, width, 0)
    things["centre"][:, 2] = height + things["half"][:, 2]
    return np.concatenate([top, things])


def street(dice: Dice, along: np.ndarray, plain: float) -> np.ndarray:
    """What lines a straight road on the x axis: a building, parked car, pole, hedge or tree at each x."""
    count, built = len(along), dice.random()
    building, car, pole, hedge, tree = range(5)
    parked = (0.3 - 0.2 * built) * built
    shares = np.array([0.2 * built, parked, 0.15, 0.08, 0.44])
    sort = dice.choice(5, count, p=shares / shares.sum())
    smallest = np.array([[3, 3, 2], [1.8, 0.9, 0.65], [1, 1, 1], [2, 0.1, 0.2], [0.7, 0.7, 0.7]])
    largest = np.array([[10, 7, 8], [2.4, 0.9, 0.95], [1, 1, 4], [12, 0.6, 1.1], [1.3, 1.3, 1.3]])
    half = dice.uniform(smallest[sort], largest[sort])
    half[sort == pole, :2] *= dice.spread(0.05, 0.3, (count, 1))[sort == pole]
    half[sort == tree] *= dice.spread(0.5, 4, (count, 1))[sort == tree]
    setback = dice.spread(np.array([1, 0.1, 0.3, 0.5, 0.2])[sort], np.array([15, 2, 10, 6, 40])[sort])
    setback += np.where(sort == car, -1, np.where(sort == hedge, 0, half[:, 1]))
    side = dice.sign(count)
    kerb = np.where(side > 0, dice.spread(3, 16), dice.spread(2.5, 14))
    crown = np.where(dice.chance(0.5, count), half[:, 2] / 2, dice.uniform(2, 8, count))

    solids = skinned(dice, count, np.where(sort == building, 12, 4), np.where(sort == tree, 0.05, plain))
    solids["half"], solids["round"], solids["axes"] = half, sort == tree, about_z(dice.normal(0, 0.05, count))
    solids["centre"] = np.stack([along, side * (kerb + setback), np.where(sort == tree, crown, half[:, 2])], 1)
    return solids


def travellers(dice: Dice, places: np.ndarray, velocities: np.ndarray, facing: Any, cars: bool) -> np.ndarray:
    """People or cars that pass over the given places at time 0."""
    count = len(places)
    solids = skinned(dice, count, 4 if cars else 1.2, 0.2)
    sizes = ((2.1, 0.9, 0.7), (2.2, 1.25, 1.7)) if cars else ((0.2, 0.22, 0.9), (0.2, 0.4, 0.9))
    solids["half"], solids["round"] = dice.uniform(*sizes, (count, 3)), dice.chance(0 if cars else 0.7, count)
    solids["centre"], solids["velocity"], solids["axes"] = places, velocities * (1, 1, 0), about_z(facing)
    solids["centre"][:, 2] = solids["half"][:, 2]
    return solids


def distances(solids: np.ndarray, points: np.ndarray, times: np.ndarray) -> np.ndarray:
    """From each solid's box to the nearest of (n, 3) points, each at its own time."""
    offsets = points - solids["centre"][:, None] - solids["velocity"][:, None] * times[:, None]
    outside = np.maximum(np.abs(offsets @ solids["axes"]) - solids["half"][:, None], 0)
    return np.sqrt((outside * outside).sum(-1).min(1))
