"""What the ray caster reads: solids, and the shots to take of them."""

import numpy as np

TEXTURE = 512  # texels a side, at the finest level
TILE = 16  # pixels a side of the squares that share a list of solids
# A world's first six solids are only skins, for the box around it: -x, +x, -y, +y, floor, ceiling.
WALLS, FLOOR, CEILING = 6, 4, 5

_VECTOR = ("f4", (3,))

SOLID = np.dtype(
    [
        ("centre", *_VECTOR),  # at time 0
        ("half", *_VECTOR),  # half its size along each of its axes
        ("velocity", *_VECTOR),
        ("axes", "f4", (3, 3)),  # as columns
        ("round", "i4"),  # an ellipsoid, or else a box
        ("near", "f4"),  # it comes no closer to the camera than this
        ("texture", "i4"),
        ("detail", "i4"),  # a second, finer texture
        ("density", "f4"),  # texels a metre
        ("contrast", "f4"),  # of the texture
        ("grain", "f4"),  # the contrast of the detail
        ("albedo", "f4"),
        ("gloss", "f4"),
        ("offset", "f4", (2,)),  # of the texture, in texels
        ("turn", "f4", (2,)),  # the cosine and sine of the texture's angle
    ],
    align=True,
)

SHOT = np.dtype(
    [
        *[(name, "f4") for name in ("fx", "fy", "cx", "cy")],
        ("first", "i4"),  # its world's first solid
        ("count", "i4"),
        ("knot", "i4"),  # the pose of the path at which the middle row is taken
        ("back", "i4"),  # knots since the frame to which the flow points
        ("step", "f4"),  # seconds a knot
        ("time", "f4"),  # in seconds, for moving solids
        ("readout", "f4"),  # knots from one row to the next
        ("exposure", "f4"),  # in knots
        ("low", *_VECTOR),  # the corners of the box around the world
        ("high", *_VECTOR),
        ("light", *_VECTOR),
        ("outdoors", "i4"),
        ("hood", "f4"),  # the row below which the camera sees its own vehicle
        ("hood_bend", "f4"),  # rows by which that edge drops at the image's sides
    ],
    align=True,
)
