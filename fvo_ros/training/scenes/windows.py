"""Training windows: eight frames of a new random world each, with every sort of motion and camera."""

from typing import NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.geometry import inverse, rigid, so3_exp
from fvo_ros.model.spec import FRAMES, PAIRS, SIZE
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.furniture import UP, clutter, desk, fittings, heading, street, travellers
from fvo_ros.training.scenes.journeys import looking, wheeled
from fvo_ros.training.scenes.world import Job, Lens, Path, Shell, World

_KINDS = {"room": 0.23, "desk": 0.19, "hall": 0.15, "robot": 0.16, "car": 0.2, "drone": 0.07}
_PER_FRAME = 4  # knots
_LEAD = 9  # knots before the first frame, and after the last
_KNOTS = 2 * _LEAD + PAIRS * _PER_FRAME + 1


class Window(NamedTuple):
    job: Job
    motions: np.ndarray  # (7, 4, 4): each frame in the one before it
    cameras: np.ndarray  # (7, 7): a CameraVector for each pair


class _Gait(NamedTuple):
    height: float
    pitch: float
    roll: float
    speed: float
    rate: float  # of turning, rad/s
    reach: float  # about how far away the scene is


def _gait(dice: Dice, kind: str) -> _Gait:
    even, spread, normal, chance = dice.uniform, dice.spread, dice.normal, dice.chance
    if kind == "room":
        return _Gait(even(1, 1.8), normal(-0.3, 0.33), normal(0, 0.13), spread(0.05, 1.1), spread(0.05, 1.3), 2)
    if kind == "desk":
        return _Gait(even(1.1, 1.75), normal(-0.6, 0.22), normal(0, 0.15), spread(0.05, 0.8), spread(0.04, 1.1), 1.2)
    if kind == "hall":
        return _Gait(spread(0.6, 3.5), normal(-0.22, 0.2), normal(0, 0.08), spread(0.1, 2.5), spread(0.03, 1), 4)
    if kind == "robot":
        pitch = normal(0, 0.03) if chance(0.5) else even(-0.5, 0.15)
        return _Gait(spread(0.15, 1.4), pitch, normal(0, 0.015), chance(0.88) * spread(0.08, 1.8), spread(0.01, 1.2), 3)
    if kind == "car":
        pitch = normal(0, 0.025) if chance(0.7) else even(-0.2, 0.08)
        speed = spread(0.3, 8) if chance(0.25) else even(3, 15) if chance(0.75) else even(12, 28)
        rate = min(even(0.1, 0.8) if chance(0.3) else spread(0.003, 0.15), speed / 5, 5 / speed)
        return _Gait(even(1.2, 2.1), pitch, normal(0, 0.02), speed, rate, 15)
    height = spread(1, 15)
    return _Gait(height, even(-1.57, 0.5), normal(0, 0.5), height * spread(0.03, 0.9), spread(0.03, 1.2), 1.5 * height)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _driven(dice: Dice, gait: _Gait, times: np.ndarray, car: bool) -> np.ndarray:
    step, moves = times[1] - times[0], bool(gait.rate)
    yaw = dice.normal(0, 0.03 + gait.rate) if car else dice.uniform(-np.pi, np.pi)  # a street runs along x
    rate = gait.rate * (dice.sign() + dice.spread(0.1, 0.7) * dice.waves(times, 0.5, 3.5)[:, 0])
    acceleration = moves * dice.normal(0, 0.8 if car else 0.3 * gait.speed)
    speed = np.maximum(0, gait.speed + acceleration * times) * (-1 if dice.chance(0.06) else 1)
    shake = dice.waves(times, 8, 55) * (0.04, 0.04, 0.012) + 0.15 * dice.waves(times, 1, 7)
    base = wheeled(yaw + rate.cumsum() * step, speed, shake * moves * dice.spread(0.002, 0.04), step)
    base[:, 2, 3] = car * dice.normal(0, 0.012) * speed.cumsum() * step  # a slope
    side = dice.normal(0, 0.02) if dice.chance(0.88) else dice.uniform(-np.pi, np.pi)
    lever = dice.uniform(0, 2) if car else dice.uniform(-0.1, 0.35)
    return base @ rigid(looking(side, gait.pitch, gait.roll), (lever, 0, gait.height))


def _carried(dice: Dice, gait: _Gait, times: np.ndarray) -> np.ndarray:
    step, yaw = times[1] - times[0], dice.uniform(-np.pi, np.pi)
    start = looking(yaw, gait.pitch, gait.roll)
    course, axis = dice.normal(0, (1, 1, 0.55)), dice.normal(0, (1, 1, 0.5))
    if dice.chance(0.2):  # walking ahead
        course = 0.2 * course + heading(yaw)
    if dice.chance(0.4):  # panning
        axis = 0.3 * axis + dice.sign() * UP @ start
    velocity = gait.speed * (_unit(course) + dice.spread(0.08, 0.7) * dice.waves(times, 1.5, 9))
    spin = gait.rate * (_unit(axis) + dice.spread(0.1, 0.7) * dice.waves(times, 2, 14))
    spin += bool(gait.rate) * dice.spread(0.01, 0.16) * dice.waves(times, 8, 55)
    arm = dice.chance(0.6) * dice.uniform(0, 0.45)  # it swings about a point behind it
    orbit = dice.chance(0.35) * dice.uniform(0.3, 1.2) / gait.reach  # and keeps looking at a point ahead
    rotation = start @ so3_exp((spin + np.cross(velocity @ start, (0, 0, orbit))).cumsum(0) * step)
    velocity += (rotation @ np.cross(spin, (0, 0, arm))[..., None])[..., 0]
    return rigid(rotation, velocity.cumsum(0) * step + gait.height * UP)


def _camera(dice: Dice, car: bool) -> Camera:
    """Of any shape, squeezed into the model's square."""
    aspect = dice.uniform(2, 3.5) if car and dice.chance(0.55) else 4 / 3 if dice.chance(0.5) else dice.uniform(1, 1.8)
    degrees = dice.uniform(*((65, 105) if aspect > 2 else (55, 85) if dice.chance(0.6) else (42, 115)))
    focal = SIZE / 2 / np.tan(np.radians(degrees) / 2)
    return Camera(SIZE, SIZE, focal, focal * aspect, *dice.normal((SIZE - 1) / 2, (3, 4)))


def _in_front(dice: Dice, path: Path, facing: float, car: bool) -> np.ndarray:
    """Someone walking past, or the vehicle ahead."""
    forward, aside = heading(facing), heading(facing + np.pi / 2)
    if car:
        ours = (path.positions[-1] - path.positions[0]) / (len(path.poses) * path.step)
        place = forward * dice.uniform(7, 22) + aside * dice.normal(0, 1.5)
        velocity = ours * dice.uniform(0.7, 1.3) + forward * dice.normal(0, 3)
    else:
        place = forward * dice.spread(0.9, 3.5) + aside * dice.normal(0, 0.5)
        velocity = dice.normal(size=3) * dice.spread(0.1, 0.8)
    return travellers(dice, (path.positions[0] + place)[None], velocity[None], facing, car)


def _world(dice: Dice, path: Path, kind: str, reach: float) -> World:
    outdoors = kind in ("car", "drone") or (kind == "robot" and dice.chance(0.25))
    gaps = {"room": (0.8, 6.5), "desk": (1.1, 6.5), "hall": (1.5, 16), "robot": (0.8, 14)}
    ceiling = 0 if outdoors else dice.uniform(3, 10) if kind == "hall" else dice.uniform(2.4, 3.8)
    plain = dice.uniform(0.05, 0.6)
    shell = Shell.around(dice, path, (60, 400) if outdoors else gaps[kind], ceiling, 1.4 * plain)
    fill = dice.uniform(0.03, 0.3) if dice.chance(0.15) else dice.uniform(0.4, 1)
    moving = dice.chance(0.25) * dice.uniform(0.03, 0.2)
    middle = path.poses[_KNOTS // 2]
    under, facing = middle[:3, 3] * (1, 1, 0), np.arctan2(middle[1, 2], middle[0, 2])
    count, grow = round(fill * (72 if kind == "desk" else 128)), {"drone": reach / 3, "hall": 1.5}.get(kind, 1)

    if kind == "car":
        along = np.where(dice.chance(0.8, count), dice.uniform(-5, 70, count), dice.uniform(-60, 160, count))
        cars = dice.poisson(1)
        places = np.outer(dice.uniform(5, 60, cars), (1, 0, 0)) + np.outer(dice.integers(-1, 2, cars), (0, 3.3, 0))
        traffic = travellers(dice, places, np.outer(dice.uniform(-15, 20, cars), (1, 0, 0)), 0.0, cars=True)
        parts = [street(dice, along, plain), traffic]
    elif outdoors:
        away = heading(dice.normal(facing, 1.1, count)) * (6 * reach * np.sqrt(dice.random((count, 1))))
        parts = [clutter(dice, under + away, grow, plain, moving)]
    else:
        low, high = np.maximum(shell.low, -12), np.minimum(shell.high, 12)
        loose = round(count * 0.65 * min(1, np.prod((shell.high - shell.low)[:2]) / 45))
        parts = [clutter(dice, dice.uniform(low, high, (loose, 3)) * (1, 1, 0), grow, plain, moving)]
        parts.append(fittings(dice, round(0.3 * count), shell.low, shell.high, grow, plain))
    margin = {"car": 1.2, "drone": reach / 4, "desk": 0.7}.get(kind, dice.spread(0.35, 1.4) * (1 + (kind == "hall")))

    close = []
    if kind == "desk":
        close.append(desk(dice, round(55 * fill), under + heading(facing) * dice.uniform(0.6, 1.4), plain))
    if kind != "drone" and dice.chance(0.14):
        close.append(_in_front(dice, path, facing, kind == "car"))
    kept = [path.clear_of(np.concatenate(parts), margin), *(path.clear_of(solids, 0.2) for solids in close)]
    return World(path, shell, np.concatenate(kept))


def window(dice: Dice, textures: int) -> Window:
    kind = str(dice.choice(list(_KINDS), p=list(_KINDS.values())))
    car, wheels = kind == "car", kind in ("car", "robot")
    camera, gait = _camera(dice, car), _gait(dice, kind)
    usual, share, others = (0.1, 0.6, (0.03, 0.13)) if car else (1 / 30, 0.35, (0.025, 0.2))
    interval = usual if dice.chance(share) else dice.spread(*others)
    # Flow must stay within the encoder's range. A few windows stand still.
    moves = dice.chance(0.97)
    rate = moves * min(gait.rate, 32 / max(camera.fx, 0.7 * camera.fy) / interval)
    gait = gait._replace(
        rate=rate, speed=moves * (gait.speed if car else min(gait.speed, 0.07 * gait.reach / interval))
    )

    step = interval / _PER_FRAME
    times = (np.arange(_KNOTS) - _KNOTS // 2) * step
    poses = _driven(dice, gait, times, car) if wheels else _carried(dice, gait, times)
    poses[:, 2, 3] += max(0, (1 if kind == "desk" else 0.1 if wheels else 0.4) - poses[:, 2, 3].min())

    gaps, longest = np.full(FRAMES, _PER_FRAME), 0.9 * interval
    if dice.chance(0.3):  # dropped frames, or a jittery camera
        least = dice.integers(1, 3)
        gaps = least * (1 + dice.chance(0.25, FRAMES)) if dice.chance(0.5) else dice.integers(1, 5, FRAMES)
        longest = least * step
    knots = _LEAD + gaps.cumsum() - gaps[0]
    exposure = dice.spread(0.0003, 0.004) if car else dice.spread(0.002, 0.028)
    readout = dice.chance(0.15 if car else 0.45) * dice.uniform(0.01, 0.033)
    lens = Lens(camera, min(exposure, longest), min(readout, longest))
    if wheels and dice.chance(0.15):
        lens = lens._replace(hood=(dice.uniform(0.75, 0.95) * SIZE, dice.uniform(-10, 40)))

    height = wheels * poses[_KNOTS // 2, 2, 3]
    cameras = [(camera.fx, camera.fy, camera.cx, camera.cy, gap * step, height, 0) for gap in gaps[1:]]
    job = _world(dice, Path(poses, step), kind, gait.reach).job(lens, knots, gaps, textures)
    return Window(job, inverse(poses[knots[:-1]]) @ poses[knots[1:]], np.array(cameras))
