"""A camera's calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fvo_ros.errors import InputError

MAX_SIDE = 8192
MIN_SIDE = 32
# The numbers of coefficients that OpenCV takes for each of ROS's lens models.
LENSES = {"plumb_bob": (4, 5, 8), "rational_polynomial": (4, 5, 8, 12, 14), "equidistant": (4,)}


def check_image_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(f"a {width}x{height} image is past the limit of {MAX_SIDE} pixels a side: scale it down")
    if min(width, height) < MIN_SIDE:
        raise InputError(f"a {width}x{height} image is too small: each side needs {MIN_SIDE} pixels")


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels of a width x height image, whose first pixel's centre is (0, 0)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    lens: str = "plumb_bob"

    def __post_init__(self) -> None:
        for name in "fx", "fy", "cx", "cy":
            object.__setattr__(self, name, float(getattr(self, name)))
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))
        if not all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *self.distortion))):
            raise InputError("the calibration holds a value that is not a finite number")
        if min(self.width, self.height, self.fx, self.fy) <= 0:
            raise InputError("the calibration needs a positive image size and focal length")
        if self.lens not in LENSES:
            raise InputError(f"unknown distortion model {self.lens!r}: use one of {', '.join(LENSES)}")
        if self.distortion and len(self.distortion) not in LENSES[self.lens]:
            counts = " or ".join(map(str, LENSES[self.lens]))
            raise InputError(f"{self.lens} takes {counts} distortion coefficients, not {len(self.distortion)}")

    @classmethod
    def from_matrix(
        cls, width: int, height: int, matrix: Sequence[float], distortion: Sequence[float] = (), lens: str = "plumb_bob"
    ) -> "Camera":
        """From a row-major 3 x 3 camera matrix or 3 x 4 projection matrix."""
        k = np.reshape(matrix, (3, -1)).tolist()
        return cls(int(width), int(height), k[0][0], k[1][1], k[0][2], k[1][2], tuple(distortion), lens)

    @classmethod
    def from_field_of_view(cls, width: int, height: int, degrees: float) -> "Camera":
        """An ideal pinhole that sees this angle across its width."""
        focal = width / 2 / math.tan(math.radians(degrees) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def is_pinhole(self) -> bool:
        return self.lens != "equidistant" and not any(self.distortion)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def resized(self, width: int, height: int) -> "Camera":
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def fitted_to(self, width: int, height: int) -> "Camera":
        """Rescaled for images of this size. Another shape means an unknown crop, which is refused."""
        if abs(width * self.height / (height * self.width) - 1) > 0.015:
            raise InputError(
                f"the calibration is for {self.width}x{self.height} images and these are {width}x{height}, "
                "another shape: calibrate at this resolution, or give no calibration"
            )
        return self.resized(width, height)
