"""What a tracker is given for a frame, and what it makes of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fvo_ros.model.spec import WindowEstimate
from fvo_ros.preprocess import Prepared

NOT_FINITE = "the model's output is not finite"


class Shot(NamedTuple):
    frame: Prepared
    stamp: float
    first: bool  # it starts a new window


class Lens(NamedTuple):
    focal_length: float | None  # pixels of the camera's own image
    source: str
    sigma: float = 0.0  # of its logarithm
    warnings: tuple[str, ...] = ()


class Reading(NamedTuple):
    """A model's opinion of the scale."""

    log_metres: float  # per unit
    error: float


@dataclass(frozen=True)
class Sighting:
    """Lengths are in the tracker's unit: the scene's depth for a matching model, the model's metre for the others.

    A key is a frame that was admitted to the ring.
    """

    since_key: np.ndarray = field(default_factory=lambda: np.eye(4))  # this frame, seen from the last key
    twist: np.ndarray = field(default_factory=lambda: np.zeros(6))
    twist_covariance: np.ndarray = field(default_factory=lambda: np.zeros((6, 6)))
    admitted: bool = False  # this frame becomes the key
    window: WindowEstimate | None = None  # the seven pairs that end with it
    growth: float = 0.0  # log(the unit / the last frame's)
    drift: float = 0.0  # and the sigma of that
    reading: Reading | None = None
    provisional: bool = False  # this frame is to become the key when the tracker catches up
    still: bool = False
    lost: str = ""  # why the frame could not be placed; it starts a new window
    doubt: str = ""  # why it may have been placed wrongly
