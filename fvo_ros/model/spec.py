"""What the odometry needs to know of a model without loading it, or PyTorch."""

from dataclasses import dataclass
from typing import Any, NamedTuple

SIZE = 224  # every model sees SIZE x SIZE pixels
FRAMES = 8
PAIRS = FRAMES - 1


@dataclass(frozen=True)
class Spec:
    # True: the whole image, undistorted and grey, matched to the frame before; a slot is a pair, and the model
    # reads the camera vector. False: the central square in RGB, alone; a slot is a frame.
    matches: bool
    half_precision: bool  # whether float16 is worth trying on a GPU

    @property
    def slots(self) -> int:
        return PAIRS if self.matches else FRAMES

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return (SIZE, SIZE, 1 if self.matches else 3)


SPECS = {
    "small": Spec(matches=True, half_precision=False),
    "paper": Spec(matches=False, half_precision=True),
    "calfvo": Spec(matches=False, half_precision=True),
}


class CameraVector(NamedTuple):
    """The `camera` input of `encode`. Intrinsics are in pixels of the model's input."""

    fx: float
    fy: float
    cx: float
    cy: float
    seconds: float  # since the previous frame
    height: float  # metres above the ground; 0 is unknown
    guessed: float  # 1 where the intrinsics are a guess


class WindowEstimate(NamedTuple):
    """A window's motions, as tensors or arrays, batch first. Pair i is frame i + 1's optical frame in frame i's."""

    rotation: Any  # (B, 7, 3, 3), not yet projected onto SO(3)
    translation: Any  # (B, 7, 3), in metres, or in scene depths where the model gives log_depth
    rotation_error: Any  # (B, 7), the expected angle in radians
    translation_error: Any  # (B, 7), the expected L1 distance in the translation's unit
    log_depth: Any = None  # (B,), of the scene's depth in metres
    depth_error: Any = None  # (B,), the expected absolute error of log_depth
    log_focal: Any = None  # (B,), log(true focal length / guess); 0 unless guessed
    focal_error: Any = None  # (B,), the expected absolute error of log_focal
