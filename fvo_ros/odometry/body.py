"""Finds the robot's own body: a part of the view that stays put while the world goes by."""

from collections import deque

import cv2
import numpy as np

from fvo_ros.model.spec import PAIRS, SIZE
from fvo_ros.odometry.flow import CELLS, CENTRES, SHARP, Flow, unmasked

# A cell stays if it moves by less than these. A body may shake, but unlike the horizon it gets nowhere.
_STAYS, _DRAGGED = 0.15, 0.1  # pixels a key, and a share of the world's flow more
_ADRIFT, _FADE = 0.6, 0.9  # pixels over the last keys, whose weights fade so

# Evidence is the pixels by which the world has gone by a cell that stayed, less twice those by which it did not.
_SURE, _MOST, _LEAST = 6.0, 40.0, -30.0
_LONGEST = 2.0  # the most that one key counts for
_EXPLAINED = 0.5  # share of the flow that the camera's motion must explain, or it is a thing that goes by

_SMALLEST = 35  # cells
_LEFT = 0.15  # share of the view that is never masked
_HARMLESS, _MISTRUST = 0.05, 20.0  # beyond this share, a body not yet masked spoils the decoder's scale so steeply


class Body:
    def __init__(self, given: np.ndarray | None) -> None:
        """given: the user's mask, in the model's input."""
        self.mask = self._given = given  # (224, 224), true where the robot is; replaced, never changed
        self._open = unmasked(given, CENTRES)
        self._sure = self._found = np.zeros(CELLS**2, bool)  # cells, alone and as an outline
        self._evidence, self._drift = np.zeros(CELLS**2, np.float32), np.zeros((2, CELLS**2), np.float32)
        self._unmasked_shares = deque([0.0], maxlen=PAIRS)

    @property
    def share(self) -> float:
        """Of the view, with the user's mask."""
        return float((self._found | ~self._open).mean())

    @property
    def mistrust(self) -> float:
        """The factor on the error of the scale that the last window gave."""
        return 1 + _MISTRUST * max(max(self._unmasked_shares) - _HARMLESS, 0)

    def watch(self, flow: Flow, motion: np.ndarray) -> None:
        """Take a key, with the camera's motion in scene depths."""
        self._drift = _FADE * self._drift + flow.shift
        drift, sharp, limit = np.hypot(*self._drift), flow.sigma < SHARP, _STAYS + _DRAGGED * flow.pace
        stays = sharp & (flow.length < limit) & (drift < _ADRIFT) & self._open
        moves = (flow.length > limit + 2 * flow.sigma) | (sharp & (drift > 2 * _ADRIFT))
        self._unmasked_shares.append(float((stays & flow.seen).mean()))
        explained = np.linalg.norm(motion - np.eye(4)) * SIZE  # roughly, for a small motion and any usual lens
        if explained > _EXPLAINED * flow.pace:
            self._weigh(flow, stays, moves)
        else:
            self._weigh(flow, False, moves | (stays & flow.seen))
        self._outline()

    def wait(self, flow: Flow) -> None:
        """Take a frame at rest. What rests with the camera while something passes is the world."""
        if flow.pace > 1:
            self._weigh(flow, False, flow.at_rest)

    def _weigh(self, flow: Flow, body: np.ndarray | bool, world: np.ndarray) -> None:
        self._evidence = (self._evidence + min(flow.pace, _LONGEST) * (body - 2.0 * world)).clip(_LEAST, _MOST)

    def _outline(self) -> None:
        found = self._sure = (self._evidence > _SURE) | (self._sure & (self._evidence > 0))
        if found.any():
            found = _attached(found.reshape(CELLS, CELLS)).ravel()
        if np.array_equal(found, self._found) or (self._open & ~found).mean() < _LEFT:
            return
        self._found, self.mask = found, self._given
        if found.any():
            own = found.reshape(CELLS, CELLS).repeat(SIZE // CELLS, 0).repeat(SIZE // CELLS, 1)
            self.mask = own if self._given is None else own | self._given


def _attached(cells: np.ndarray) -> np.ndarray:
    """The large patches that reach the image's edge, which a corridor's far end does not, and a cell around them."""
    grown = cv2.dilate(cells.astype(np.uint8), np.ones((3, 3), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(grown)
    left, top, width, height, area = stats.T
    kept = (area >= _SMALLEST) & ((np.minimum(left, top) == 0) | (np.maximum(left + width, top + height) == CELLS))
    return kept[labels] & (grown > 0)
