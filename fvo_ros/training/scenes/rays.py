"""The ray caster, a tile or a pixel at a time. numba compiles these functions for both CPU and GPU.

Vectors are 3-tuples or arrays. Constants are wrapped in f32, or numba would widen the arithmetic to 64 bits.
It is all one file because numba's cache notices changes to one file only.
"""

import math
from typing import Any

from numba.extending import register_jitable
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32

from fvo_ros.training.scenes.records import CEILING, FLOOR, TEXTURE, TILE, WALLS

Vector = Any
Array = Any
Record = Any
Real = Any
SAMPLES = 4  # rays a pixel, spread over its area and its exposure
ZERO, HALF, ONE, TINY = f32(0), f32(0.5), f32(1), f32(1e-12)
_PER_LN_2 = f32(1 / math.log(2))
inlined = register_jitable(forceinline=True)


@inlined
def lesser(a: Real, b: Real) -> Real:
    """numba's own CUDA target cannot compile min and max."""
    return a if a < b else b


@inlined
def greater(a: Real, b: Real) -> Real:
    return a if a > b else b


@inlined
def floor(x: Real) -> Any:
    """math.floor would be a library call on the CPU."""
    towards_zero = i32(x)
    return i32(towards_zero - (x < f32(towards_zero)))


@inlined
def dot(p: Vector, q: Vector) -> Real:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@inlined
def along(p: Vector, q: Vector, t: Real) -> Vector:
    return p[0] + q[0] * t, p[1] + q[1] * t, p[2] + q[2] * t


@inlined
def minus(p: Vector, q: Vector) -> Vector:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2]


@inlined
def over(p: Vector, q: Vector) -> Vector:
    return p[0] / q[0], p[1] / q[1], p[2] / q[2]


@inlined
def length(p: Vector) -> Real:
    return math.sqrt(dot(p, p))


@inlined
def unit(p: Vector) -> Vector:
    return along((ZERO, ZERO, ZERO), p, ONE / (length(p) + TINY))


@inlined
def column(matrix: Array, j: int) -> Vector:
    return matrix[0, j], matrix[1, j], matrix[2, j]


@inlined
def into(solid: Record, p: Vector) -> Vector:
    """A world direction in a solid's axes."""
    axes = solid["axes"]
    return dot(column(axes, 0), p), dot(column(axes, 1), p), dot(column(axes, 2), p)


@inlined
def offset(solid: Record, point: Vector, seconds: Real) -> Vector:
    return minus(point, along(solid["centre"], solid["velocity"], seconds))


@inlined
def between(path: Array, knot: int, share: Real, j: int) -> Vector:
    start = path[knot, 0, j], path[knot, 1, j], path[knot, 2, j]
    return along(start, minus((path[knot + 1, 0, j], path[knot + 1, 1, j], path[knot + 1, 2, j]), start), share)


@inlined
def pose_at(shot: Record, path: Array, when: Real) -> tuple:
    """The camera's right, down and forward axes and its position, `when` knots after the shot's own."""
    whole = floor(when)
    k, share = shot["knot"] + whole, when - f32(whole)
    return (
        between(path, k, share, 0),
        between(path, k, share, 1),
        between(path, k, share, 2),
        between(path, k, share, 3),
    )


@inlined
def row_time(shot: Record, y: Real, rows: int) -> Real:
    return shot["readout"] * (lesser(greater(y, ZERO), f32(rows)) - f32(rows - 1) * HALF)


@inlined
def ray(shot: Record, pose: tuple, x: Real, y: Real) -> Vector:
    """Through a pixel, one metre of depth long."""
    return along(along(pose[2], pose[0], (x - shot["cx"]) / shot["fx"]), pose[1], (y - shot["cy"]) / shot["fy"])


@inlined
def reaches(solid: Record, to_eye: Vector, inward: Vector, slack: Real) -> bool:
    """Whether a solid comes within `slack` of the inner side of a plane through the eye."""
    n = into(solid, inward)
    return dot(solid["half"], (abs(n[0]), abs(n[1]), abs(n[2]))) + slack > dot(to_eye, inward)


@inlined
def cull(shots: Array, solids: Array, path: Array, lists: Array, rows: int, n: int, ty: int, tx: int) -> None:
    """List the solids that may show in a tile of shot n, in their order, ending with -1."""
    shot = shots[n]
    left, top = f32(tx * TILE) - HALF, f32(ty * TILE) - HALF
    when = row_time(shot, top + f32(TILE / 2), rows)
    span = shot["exposure"] * HALF + shot["readout"] * f32(TILE / 2 + 1)
    pose, turn, shift = pose_at(shot, path, when), ZERO, ZERO
    for end in (when - span, when + span):
        other = pose_at(shot, path, end)
        turn = greater(turn, length(minus(other[0], pose[0])) + length(minus(other[2], pose[2])))
        shift = greater(shift, length(minus(other[3], pose[3])))
    x0, y0 = (left - shot["cx"]) / shot["fx"], (top - shot["cy"]) / shot["fy"]
    x1, y1 = x0 + f32(TILE) / shot["fx"], y0 + f32(TILE) / shot["fy"]
    origin = (ZERO, ZERO, ZERO)
    sides = (
        unit(along(pose[0], pose[2], -x0)),
        unit(along(minus(origin, pose[0]), pose[2], x1)),
        unit(along(pose[1], pose[2], -y0)),
        unit(along(minus(origin, pose[1]), pose[2], y1)),
        pose[2],
    )
    count = 0
    for index in range(WALLS, shot["count"]):
        solid = solids[shot["first"] + index]
        to_eye = offset(solid, pose[3], shot["time"] + when * shot["step"])
        slack = shift + length(solid["velocity"]) * span * shot["step"]
        slack = (slack + turn * (length(to_eye) + length(solid["half"]))) * f32(1.2) + f32(1e-3)
        for inward in sides:
            if not reaches(solid, to_eye, inward, slack):
                break
        else:
            lists[n, ty, tx, count] = index
            count += 1
    lists[n, ty, tx, count] = -1


@inlined
def meet(solid: Record, eye: Vector, direction: Vector, seconds: Real) -> Real:
    """The depth at which a ray enters a solid; not positive if it misses."""
    p, q, half = into(solid, offset(solid, eye, seconds)), into(solid, direction), solid["half"]
    if solid["round"]:
        p, q = over(p, half), over(q, half)
        nearest = -dot(p, q) / dot(q, q)
        closest = along(p, q, nearest)
        gap = ONE - dot(closest, closest)
        return nearest - math.sqrt(gap / dot(q, q)) if gap > ZERO else -ONE
    enter, leave = f32(-1e30), f32(1e30)
    for axis in range(3):
        per_metre = ONE / greater(abs(q[axis]), TINY)
        middle = -p[axis] if q[axis] > ZERO else p[axis]
        enter, leave = (
            greater(enter, (middle - half[axis]) * per_metre),
            lesser(leave, (middle + half[axis]) * per_metre),
        )
    return enter if enter < leave else -ONE


@inlined
def cast(shot: Record, solids: Array, listed: Array, eye: Vector, direction: Vector, seconds: Real) -> tuple:
    """The depth of the nearest hit, and the solid's index in its world."""
    depth, hit = f32(1e30), 0
    for axis in range(3):
        up = direction[axis] > ZERO
        gap = shot["high"][axis] - eye[axis] if up else eye[axis] - shot["low"][axis]
        to_wall = gap / greater(abs(direction[axis]), TINY)
        if to_wall < depth:
            depth, hit = to_wall, 2 * axis + up
    stretch, place = length(direction), 0
    while listed[place] >= 0:
        solid = solids[shot["first"] + listed[place]]
        if solid["near"] > depth * stretch:  # and so is every later one
            break
        entry = meet(solid, eye, direction, seconds)
        if ZERO < entry < depth:
            depth, hit = entry, listed[place]
        place += 1
    return depth, hit


@inlined
def bilinear(bank: Array, texture: int, level: Any, u: Real, v: Real) -> Real:
    side = TEXTURE >> level
    start, mask = 0x55555 & -4 * side * side, side - 1  # the finer levels hold 4**9 + 4**8 + ... texels
    u, v = u * (f32(side) * f32(1 / TEXTURE)) - HALF, v * (f32(side) * f32(1 / TEXTURE)) - HALF
    i, j = floor(u), floor(v)
    across, down = u - f32(i), v - f32(j)
    # Unsigned indices spare numba's check for negative ones.
    left, right, texels = u32(i & mask), u32((i + 1) & mask), bank[u32(texture)]
    upper, lower = u32(start + (j & mask) * side), u32(start + ((j + 1) & mask) * side)
    a, b = f32(texels[upper + left]), f32(texels[upper + right])
    c, d = f32(texels[lower + left]), f32(texels[lower + right])
    a, c = a + (b - a) * across, c + (d - c) * across
    return a + (c - a) * down


@inlined
def sample(bank: Array, texture: int, u: Real, v: Real, level: Real) -> Real:
    """From -1 to 1, averaged over about 2 ** level texels."""
    level = lesser(greater(level, ZERO), f32(8.99))
    whole = i32(level)
    value = bilinear(bank, texture, whole, u, v)
    if level > ZERO:
        value += (bilinear(bank, texture, whole + 1, u, v) - value) * (level - f32(whole))
    return value * f32(1 / 128) - ONE


@inlined
def surface(solid: Record, hit: int, point: Vector, seconds: Real) -> tuple:
    """A hit in its solid's frame, the normal there (of any length), and the axis nearest to that normal."""
    if hit < WALLS:
        axis, sign = hit >> 1, -ONE if hit & 1 else ONE
    else:
        point = into(solid, offset(solid, point, seconds))
        normal = over(point, solid["half"])
        if solid["round"]:
            normal = over(normal, solid["half"])
        x, y, z = abs(normal[0]), abs(normal[1]), abs(normal[2])
        axis = 0 if x >= greater(y, z) else 1 if y >= z else 2
        if solid["round"]:
            return point, normal, axis
        sign = normal[axis]
    return point, (sign if axis == 0 else ZERO, sign if axis == 1 else ZERO, sign if axis == 2 else ZERO), axis


@inlined
def lighting(
    shot: Record, solids: Array, bank: Array, hit: int, normal: Vector, at: Vector, direction: Vector, depth: Real
) -> tuple:
    """What varies little over a pixel: the texture's level, the diffuse light and the highlight."""
    solid, ground, ceiling = solids[shot["first"] + hit], shot["first"] + FLOOR, shot["first"] + CEILING
    view = unit(into(solid, direction))
    normal, light = unit(normal), into(solid, shot["light"])
    facing = dot(view, normal)
    footprint = f32(0.7) * depth * solid["density"] / math.sqrt(shot["fx"] * shot["fy"])
    level = (math.log(footprint) - f32(0.65) * math.log(abs(facing) + f32(0.01))) * _PER_LN_2
    # Patches of light and shade lie over the whole world.
    scale = solids[ground]["density"] * f32(0.13)
    patch_level = greater(f32(2.6), level - f32(2.9))
    patch = sample(bank, solids[ceiling]["detail"], (at[0] + at[2]) * scale, (at[1] - at[2]) * scale, patch_level)
    diffuse = solid["albedo"] * (f32(0.62) + f32(0.38) * dot(normal, light)) * (ONE + f32(0.35) * patch)
    highlight = ZERO
    if solid["gloss"] > ZERO:
        highlight = solid["gloss"] * greater(f32(0.05), dot(along(view, normal, f32(-2) * facing), light)) ** f32(24)
    return level, diffuse, highlight


@inlined
def pattern(solid: Record, bank: Array, point: Vector, axis: int, level: Real) -> Real:
    a, b = point[1] if axis == 0 else point[0], point[1] if axis == 2 else point[2]
    cos, sin = solid["turn"][0] * solid["density"], solid["turn"][1] * solid["density"]
    u, v = a * cos - b * sin + solid["offset"][0], a * sin + b * cos + solid["offset"][1]
    detail = sample(bank, solid["detail"], v * f32(3.3), u * f32(3.3), level + f32(1.72))
    return math.exp(
        f32(1.6) * solid["contrast"] * sample(bank, solid["texture"], u, v, level) + solid["grain"] * detail
    )


@inlined
def on_hood(shot: Record, x: Real, y: Real) -> bool:
    across = x / shot["cx"] - ONE
    return y > shot["hood"] + shot["hood_bend"] * across * across


@inlined
def radiance(
    shots: Array, solids: Array, path: Array, lists: Array, bank: Array, out: Array, n: int, y: int, x: int
) -> None:
    """Fill out[n, y, x]."""
    shot, listed = shots[n], lists[n, y // TILE, x // TILE]
    first = shot["first"]
    if on_hood(shot, f32(x), f32(y)):
        paint = sample(bank, solids[first + 1]["detail"], f32(2 * x), f32(2 * y), ONE)
        out[n, y, x] = solids[first]["albedo"] * math.exp(solids[first]["contrast"] * paint)
        return
    # A low-discrepancy sequence staggers the rays' times, so that blur does not come out as four sharp copies.
    stagger = f32((x * 49471 + y * 37345 + shot["knot"] * 40503) & 0xFFFF) * f32(1 / 0x10000)
    middle = row_time(shot, f32(y), out.shape[1])
    total, face, level, diffuse, highlight = ZERO, -1, ZERO, ZERO, ZERO
    for i in range(SAMPLES):
        when = middle + shot["exposure"] * ((f32((i + x + 2 * y) & 3) + stagger) * f32(0.25) - HALF)
        pose, seconds = pose_at(shot, path, when), shot["time"] + when * shot["step"]
        dx, dy = f32(i) * f32(0.25) - f32(0.375), f32(0x2031 >> 4 * i & 3) * f32(0.25) - f32(0.375)  # a rotated grid
        direction = ray(shot, pose, f32(x) + dx, f32(y) + dy)
        depth, hit = cast(shot, solids, listed, pose[3], direction, seconds)
        solid, at = solids[first + hit], along(pose[3], direction, depth)
        if hit < WALLS and shot["outdoors"] and at[2] > f32(6):
            skyline = f32(14) + f32(8) * math.sin((at[0] + at[1]) * f32(0.04) + solid["offset"][0])
            if at[2] > skyline:
                total += HALF + f32(0.8) * solids[first + CEILING]["albedo"]
                continue
        point, normal, axis = surface(solid, hit, at, seconds)
        if 3 * hit + axis != face:
            face = 3 * hit + axis
            level, diffuse, highlight = lighting(shot, solids, bank, hit, normal, at, direction, depth)
        total += pattern(solid, bank, point, axis, level) * diffuse + highlight
    out[n, y, x] = total * f32(1 / SAMPLES)


@inlined
def truth(
    shots: Array, solids: Array, path: Array, lists: Array, cell: int, out: Array, n: int, row: int, col: int
) -> None:
    """Fill out[n, :, row, col] with the flow and inverse depth at the centre of a cell of cell x cell pixels."""
    shot, rows = shots[n], out.shape[2] * cell
    x, y = f32(col * cell) + f32(cell - 1) * HALF, f32(row * cell) + f32(cell - 1) * HALF
    was_x, was_y, inverse_depth = x, y, ZERO
    if not on_hood(shot, x, y):
        when = row_time(shot, y, rows)
        pose = pose_at(shot, path, when)
        direction, listed = ray(shot, pose, x, y), lists[n, i32(y) // TILE, i32(x) // TILE]
        depth, hit = cast(shot, solids, listed, pose[3], direction, shot["time"] + when * shot["step"])
        inverse_depth, velocity = ONE / depth, solids[shot["first"] + hit]["velocity"]
        for _ in range(3):  # with a rolling shutter, when the point was seen depends on where
            then = row_time(shot, was_y, rows) - f32(shot["back"])
            before = pose_at(shot, path, then)
            q = along(along(minus(pose[3], before[3]), direction, depth), velocity, (then - when) * shot["step"])
            ahead = greater(dot(q, before[2]), f32(0.05) * depth)
            was_x = dot(q, before[0]) / ahead * shot["fx"] + shot["cx"]
            was_y = dot(q, before[1]) / ahead * shot["fy"] + shot["cy"]
    out[n, 0, row, col], out[n, 1, row, col], out[n, 2, row, col] = was_x - x, was_y - y, inverse_depth


def band(
    shots: Array,
    solids: Array,
    path: Array,
    lists: Array,
    bank: Array,
    images: Array,
    maps: Array,
    cell: int,
    n: int,
    ty: int,
) -> None:
    """Everything for one row of tiles: a CPU thread's share."""
    _, height, width = images.shape
    for tx in range(lists.shape[2]):
        cull(shots, solids, path, lists, height, n, ty, tx)
        for y in range(ty * TILE, lesser(ty * TILE + TILE, height)):
            for x in range(tx * TILE, lesser(tx * TILE + TILE, width)):
                radiance(shots, solids, path, lists, bank, images, n, y, x)
    for row in range(ty * TILE // cell, lesser((ty + 1) * TILE // cell, maps.shape[2])):
        for col in range(maps.shape[3]):
            truth(shots, solids, path, lists, cell, maps, n, row, col)
