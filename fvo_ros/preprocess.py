"""Turns a camera's images into a model's input."""

from dataclasses import dataclass

import cv2
import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.model.spec import SIZE, Spec


def central_square(image: np.ndarray) -> np.ndarray:
    """(224, 224, 3), resized as Pillow does it, which is what the ViT models were trained on."""
    from PIL import Image

    height, width = image.shape[:2]
    side = min(width, height)
    left, top = round((width - side) / 2), round((height - side) / 2)
    square = Image.fromarray(image[top : top + side, left : left + side])
    return np.asarray(square.resize((SIZE, SIZE), Image.Resampling.BILINEAR).convert("RGB"))


class Preprocessor:
    """For one camera at one resolution. `camera` is the pinhole that took the prepared images."""

    def __init__(self, spec: Spec, camera: Camera, rotation: int = 0) -> None:
        self.spec = spec
        size = camera.width, camera.height
        lens = np.array(camera.distortion)
        matrix = camera.matrix if camera.is_pinhole else cv2.getOptimalNewCameraMatrix(camera.matrix, lens, size, 0)[0]
        self.maps = cv2.initUndistortRectifyMap(
            camera.matrix, lens if lens.size else None, None, matrix, size, cv2.CV_32FC1
        )
        self.camera = Camera.from_matrix(*size, matrix).resized(SIZE, SIZE)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """From (H, W) grey or (H, W, 3) RGB, 8 bits, to the spec's image shape."""
        if not self.spec.matches:
            return central_square(image)
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        flat = cv2.remap(grey, *self.maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(flat, (SIZE, SIZE), interpolation=cv2.INTER_AREA)[..., None]


@dataclass(frozen=True)
class Prepared:
    """A model's input image, and what made it."""

    pixels: np.ndarray
    source: Preprocessor
