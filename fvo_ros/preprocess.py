"""Turns a camera's images into a model's input."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from fvo_ros.camera import Camera, check_image_size
from fvo_ros.errors import InputError, SettingsError
from fvo_ros.geometry import rigid, so3_exp
from fvo_ros.model.spec import SIZE, Spec

_WORK = 2 * SIZE  # resampling to twice the size and then averaging is a fast, good antialiasing filter
_WIDEST = math.tan(math.radians(110 / 2))  # a wider lens is cropped to what the model was trained on
_LEVEL = 5  # degrees of roll that the model copes with; levelling a view costs its corners


def quarter_turn(degrees: int) -> int:
    """The nearest of 0, 90, 180 and 270."""
    return round(degrees / 90) % 4 * 90


def eight_bit(image: np.ndarray, bit_depth: int) -> np.ndarray:
    """(H, W) grey or (H, W, 3) RGB from any array that is an image; InputError from any other."""
    if not isinstance(image, np.ndarray) or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        got = f"shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InputError(f"an image is a NumPy array of shape (H, W) or (H, W, 3), not {got}")
    check_image_size(image.shape[1], image.shape[0])
    if image.dtype == np.uint16:
        image = cv2.convertScaleAbs(image, alpha=255 / (2**bit_depth - 1))
    if image.dtype != np.uint8:
        raise InputError(f"an image holds uint8 or uint16, not {image.dtype}: scale it to 0..255 and convert it")
    return image.squeeze()[..., :3] if image.shape[2:] == (4,) else image.squeeze()


def read_mask(path: str) -> np.ndarray:
    """255 where the camera sees the world, 0 where it sees the robot."""
    file = Path(path).expanduser()
    mask = cv2.imread(str(file), cv2.IMREAD_ANYDEPTH) if file.is_file() else None
    if mask is None:
        raise SettingsError(f"mask {file} is not an image file that can be read")
    mask = (mask > mask.max() // 2).astype(np.uint8) * 255
    if mask.mean() < 0.2 * 255:
        raise SettingsError(f"mask {file} hides over 80% of the view: black marks the robot, white the world")
    return mask


def central_square(image: np.ndarray) -> np.ndarray:
    """(224, 224, 3), resized as Pillow does it, which is what the ViT models were trained on."""
    from PIL import Image

    height, width = image.shape[:2]
    side = min(width, height)
    left, top = round((width - side) / 2), round((height - side) / 2)
    square = Image.fromarray(image[top : top + side, left : left + side])
    return np.asarray(square.resize((SIZE, SIZE), Image.Resampling.BILINEAR).convert("RGB"))


def _maps(camera: Camera, pinhole: Camera, lean: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the pinhole's pixels lie in the camera's image. It sees that image turned `lean` degrees clockwise."""
    make = cv2.fisheye.initUndistortRectifyMap if camera.lens == "equidistant" else cv2.initUndistortRectifyMap
    lens, size = np.array(camera.distortion or [0.0] * 4), (pinhole.width, pinhole.height)
    return make(camera.matrix, lens, so3_exp(np.radians([0, 0, lean])), pinhole.matrix, size, cv2.CV_32FC1)


def _widest_pinhole(camera: Camera, lean: int) -> Camera:
    """The widest undistorted view that has no empty corner, and in which the lens model does not fold back."""
    corners = 1 + abs(math.sin(math.radians(lean))) * max(camera.width / camera.height, camera.height / camera.width)
    zoom = max(0.5 * corners, camera.width / 2 / camera.fx / _WIDEST, camera.height / 2 / camera.fy / _WIDEST)
    for step in range(150):
        pinhole = replace(camera, fx=camera.fx * zoom * 1.01**step, fy=camera.fy * zoom * 1.01**step)
        pinhole = replace(pinhole, distortion=(), lens="plumb_bob")
        x, y = _maps(camera, pinhole.resized(SIZE // 2, SIZE // 2), lean)
        inside = min(x.min(), y.min()) >= 0 and x.max() <= camera.width - 1 and y.max() <= camera.height - 1
        if inside and np.diff(x, axis=1).min() > 0 and np.diff(y, axis=0).min() > 0:
            return pinhole
    raise InputError("the calibration's distortion coefficients describe no real lens: calibrate again")


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)


class Preprocessor:
    """For one camera at one resolution."""

    def __init__(
        self, spec: Spec, camera: Camera, rotation: int = 0, mask: np.ndarray | None = None, calibrated: bool = True
    ) -> None:
        """`rotation` is the degrees clockwise that turn the image upright; `mask` comes from `read_mask`."""
        self.spec, self.original, self.calibrated = spec, camera, calibrated
        self._turns, lean = quarter_turn(rotation) // 90, (rotation - quarter_turn(rotation) + 180) % 360 - 180
        lean = lean if spec.matches and abs(lean) > _LEVEL else 0
        self._rotation = 90 * self._turns + lean
        self.camera_from_upright = rigid(so3_exp(np.radians([0, 0, -self._rotation])).round(15), 0)
        self._halvings = max(0, math.ceil(math.log2(math.sqrt(camera.width * camera.height) / 750)))
        factor = 2**self._halvings
        self._crop = camera.width // factor * factor, camera.height // factor * factor
        shrunk = camera.cropped(0, 0, *self._crop).resized(camera.width // factor, camera.height // factor)
        self._maps = None
        if spec.matches and (lean or not camera.is_pinhole):
            lens, shrunk = shrunk, _widest_pinhole(shrunk, lean)
            self._maps = _maps(lens, shrunk.resized(_WORK, _WORK), lean)
        # The pinhole that took the prepared images, for a model that sees the whole of them.
        self.camera = shrunk.resized(SIZE, SIZE)
        for _ in range(self._turns):
            was = self.camera
            self.camera = replace(was, fx=was.fy, fy=was.fx, cx=SIZE - 1 - was.cy, cy=was.cx)
        scan = self.camera_from_upright[1, :2] / (self.camera.fx, self.camera.fy)
        self.scan = (scan / np.linalg.norm(scan)).astype(np.float32)  # how the sensor's rows follow, in that pinhole
        self.visible = None if mask is None else self._visible(mask)

    @property
    def mask(self) -> np.ndarray | None:
        """(224, 224), true where the model's input does not wholly show the world."""
        return None if self.visible is None else self.visible < 0.99

    def continues(self, other: "Preprocessor") -> bool:
        """Whether its images can share a window with the other's, as after a mere change of resolution."""
        if self is other:
            return True
        same = (self._rotation, self.calibrated) == (other._rotation, other.calibrated)
        return same and np.allclose(self.camera.matrix, other.camera.matrix, rtol=0.002, atol=0.1)

    def _visible(self, mask: np.ndarray) -> np.ndarray:
        """The mask in the model's image, from 0 to 1, with a soft edge that lies wholly outside the robot."""
        size = self.original.width, self.original.height
        if abs(mask.shape[1] * size[1] / (mask.shape[0] * size[0]) - 1) > 0.015:
            raise InputError(f"the mask is {mask.shape[1]}x{mask.shape[0]} and the images are {size[0]}x{size[1]}")
        seen = self._resampled(cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST))[..., 0] > 250
        visible = cv2.blur(cv2.erode(seen.astype(np.float32), np.ones((11, 11))), (11, 11))
        if (visible > 0.99).mean() < 0.05:
            raise InputError("the mask leaves too little of the view in one piece: paint more of it white")
        return visible

    def _resampled(self, image: np.ndarray) -> np.ndarray:
        if not self.spec.matches:
            return np.rot90(central_square(image), -self._turns)
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        grey = grey[: self._crop[1], : self._crop[0]]
        for _ in range(self._halvings):
            grey = _halved(grey)
        if self._maps is not None:
            grey = _halved(cv2.remap(grey, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
        elif all(0.75 < side / _WORK < 2.2 for side in grey.shape):  # a smaller would blur, and a larger alias
            grey = _halved(cv2.resize(grey, (_WORK, _WORK)))
        else:
            grey = cv2.resize(grey, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
        return np.rot90(grey, -self._turns)[..., None]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """From (H, W) grey or (H, W, 3) RGB, 8 bits, to the spec's image shape."""
        pixels = np.ascontiguousarray(self._resampled(image))
        return pixels if self.visible is None else _painted_over(pixels, self.visible)


def _painted_over(pixels: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Replace the robot with a smooth wash of its surroundings. A hard edge would look like a thing at rest."""

    def wash(image: np.ndarray) -> np.ndarray:
        coarse = cv2.resize(image, (SIZE // 8, SIZE // 8), interpolation=cv2.INTER_AREA)
        return np.atleast_3d(cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1.5), (SIZE, SIZE)))

    seen = pixels * visible[..., None]
    paint = (wash(seen) + 0.01 * seen.mean() / visible.mean()) / (wash(visible) + 0.01)
    return (seen + paint * (1 - visible[..., None]) + 0.5).astype(np.uint8)


@dataclass(frozen=True)
class Prepared:
    """A model's input image, and what made it."""

    pixels: np.ndarray
    source: Preprocessor
    flaw: str = ""  # why the camera's image is unfit, where resizing would hide that

    def marked(self, mask: np.ndarray | None) -> np.ndarray:
        """Negative under the mask, which is how a matching model is told."""
        return self.pixels if mask is None else np.where(mask[..., None], np.float32(-0.01) - self.pixels, self.pixels)
