"""The bank of grey textures: procedural ones, and scikit-image's public-domain and CC0 photographs."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from fvo_ros.training.scenes.records import TEXTURE

_PHOTOS = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "rocket", "text"]
_SHAPE = (TEXTURE, TEXTURE)


@cache
def _photograph(name: str) -> np.ndarray:
    from skimage import data

    return np.atleast_3d(getattr(data, name)()).mean(-1, dtype=np.float32)


def _photo(rng: Generator) -> np.ndarray:
    image = np.rot90(_photograph(rng.choice(_PHOTOS)), int(rng.integers(4)))
    side = int(min(image.shape) * rng.uniform(0.4, 1))
    y, x = (rng.integers(size - side + 1) for size in image.shape)
    return cv2.resize(image[y : y + side, x : x + side].copy(), _SHAPE, interpolation=cv2.INTER_CUBIC)


def _noise(rng: Generator) -> np.ndarray:
    """With a power-law spectrum, as natural images have."""
    stretch = np.exp(rng.normal(0, 0.6))
    frequency = np.hypot(np.fft.fftfreq(TEXTURE)[:, None] * stretch, np.fft.rfftfreq(TEXTURE)) + 0.004
    image = np.fft.irfft2(np.fft.rfft2(rng.normal(size=_SHAPE)) / frequency ** rng.uniform(0.6, 1.7))
    return np.tanh(3 * image / image.std()) if rng.random() < 0.4 else image


def _tiles(rng: Generator) -> np.ndarray:
    rows, columns = 2 ** rng.integers(0, 6, 2)
    tones = rng.normal(128, rng.uniform(0, 40), (rows, columns))
    image = tones.repeat(TEXTURE // rows, 0).repeat(TEXTURE // columns, 1)
    joint, tone, place = rng.uniform(0.03, 0.4), rng.uniform(0, 255), np.arange(TEXTURE) / TEXTURE
    image[place * rows % 1 < joint] = image[:, place * columns % 1 < joint] = tone
    return image + cv2.resize(rng.normal(0, 6, (32, 32)), _SHAPE)


def _dead_leaves(rng: Generator) -> np.ndarray:
    """Shapes of every size, piled on each other."""
    image = np.full(_SHAPE, rng.integers(256), np.uint8)
    count, boxy, smallest = int(np.exp(rng.uniform(2.5, 7.3))), rng.uniform(0, 1.3), rng.uniform(3, 14)
    radii = np.sort(np.minimum(smallest / rng.random(count) ** 0.75, 200))[::-1]
    halves = (radii[:, None] * np.exp(rng.normal(0, 0.6, (count, 2))) + 1).astype(int)
    draws = rng.integers([TEXTURE, TEXTURE, 256, 180], size=(count, 4))
    for (a, b), (x, y, tone, angle) in zip(halves.tolist(), draws.tolist()):
        if rng.random() < boxy:
            cv2.rectangle(image, (x - a, y - b), (x + a, y + b), tone, -1)
        else:
            cv2.ellipse(image, (x, y), (a, b), angle, 0, 360, tone, -1, cv2.LINE_AA)
    return image


def _mipmapped(image: np.ndarray) -> np.ndarray:
    image = image.astype(np.float32)
    levels = [np.clip(128 + 48 * (image - image.mean()) / (image.std() + 1e-3), 0, 255)]
    while len(levels[-1]) > 1:
        levels.append(cv2.resize(levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.concatenate([level.ravel() for level in levels]).astype(np.uint8)


@cache
def texture_bank(count: int) -> np.ndarray:
    """(count, texels): each texture followed by its halvings down to one texel. Always the same."""
    rng = np.random.default_rng(0)
    makers = (_photo, _noise, _tiles, _dead_leaves)
    return np.stack([_mipmapped(makers[rng.choice(4, p=[0.3, 0.18, 0.12, 0.4])](rng)) for _ in range(count)])
