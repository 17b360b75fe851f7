"""Frames on which to try a new engine.

They come from a photograph, since the largest activations of a trained network come from real images, not from noise.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from fvo_ros.model.spec import FRAMES, SIZE, CameraVector, Spec

USUAL = 28  # so many of the varied pairs, the first, move no more than a key frame commonly does
CAMERA = np.array(CameraVector(180, 240, 111.5, 111.5, seconds=0.05, height=0, guessed=0), np.float32)


def _photo(mode: str, width: int, height: int) -> np.ndarray:
    from matplotlib import cbook
    from PIL import Image

    with Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))) as file:
        return np.asarray(file.convert(mode).resize((width, height)))


def trial_clips(spec: Spec) -> list[list[np.ndarray]]:
    """A pan, whose lower half moves faster as if nearer; then black; then white."""
    top, bottom = np.split(np.atleast_3d(_photo("L" if spec.matches else "RGB", SIZE + 4 * FRAMES, SIZE)), 2)
    pan = [np.concatenate([top[:, 2 * i : 2 * i + SIZE], bottom[:, 4 * i : 4 * i + SIZE]]) for i in range(FRAMES)]
    return [pan, *([np.full(spec.image_shape, level, np.uint8)] * 2 for level in (0, 255))]


def varied_pairs() -> Iterator[list[np.ndarray]]:
    """Grey pairs, from all but still to too far apart to match, at any zoom, roll and level of noise."""
    random, photo = np.random.default_rng(0), _photo("L", 2 * SIZE, 2 * SIZE)
    corners = np.array([[0, 0], [0, SIZE], [SIZE, SIZE], [SIZE, 0]], np.float32)
    for turns, pixels in enumerate([*np.geomspace(0.05, 5, 24), *np.linspace(5, 70, 48)]):
        start = np.roll(corners, turns, 0) * random.uniform(0.7, 1.6) + random.uniform(20, 70, 2)
        way = np.array([np.cos(2.4 * turns), np.sin(2.4 * turns)])  # the golden angle leaves out no direction
        end = start + pixels * way + random.normal(0, min(pixels / 3, 12), (4, 2))
        warps = (cv2.getPerspectiveTransform(at.astype(np.float32), corners) for at in (start, end))
        noise = random.exponential(1.5)
        views = (cv2.warpPerspective(photo, warp, (SIZE, SIZE), borderMode=cv2.BORDER_REFLECT) for warp in warps)
        yield [random.normal(view, noise).clip(0, 255).astype(np.uint8) for view in views]
