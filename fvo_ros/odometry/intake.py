"""Keeps the preprocessing in step with the calibration, the mount and the images' size."""

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.model.spec import Spec
from fvo_ros.odometry.doubt import flaw
from fvo_ros.preprocess import Prepared, Preprocessor, eight_bit, read_mask
from fvo_ros.settings import Settings

_GUESS = 70.0  # degrees across the longer side, where there is no calibration


class Intake:
    def __init__(self, spec: Spec, settings: Settings) -> None:
        self._spec, self._settings = spec, settings
        self._mask = read_mask(settings.mask) if settings.mask else None
        self.camera: Camera | None = None
        self.mount_rotation = 0
        self._made: tuple[tuple, Preprocessor] | None = None

    def prepare(self, image: np.ndarray) -> Prepared:
        image = eight_bit(image, self._settings.bit_depth)
        height, width = image.shape[:2]
        rotation = self.mount_rotation if self._settings.image_rotation < 0 else self._settings.image_rotation
        given, made = self.camera if self._spec.matches else None, self._made
        key = given, width, height, rotation
        if made is None or made[0] != key:
            degrees = 2 * np.degrees(np.arctan(np.tan(np.radians(_GUESS / 2)) * width / max(width, height)))
            camera = given.fitted_to(width, height) if given else Camera.from_field_of_view(width, height, degrees)
            made = self._made = key, Preprocessor(self._spec, camera, rotation, self._mask, given is not None)
        return Prepared(made[1](image), made[1], flaw(image))
