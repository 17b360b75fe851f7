"""Compares an engine with the reference by the poses that it gives, from pixels to read-out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fvo_ros.engine.base import CompiledModel
from fvo_ros.engine.trials import CAMERA
from fvo_ros.geometry import procrustes, so3_log
from fvo_ros.model.spec import FRAMES, WindowEstimate

_SHORT_STEP = 0.05  # a shorter translation is judged as if it were this long


class Difference(NamedTuple):
    """The largest over all pairs."""

    degrees: float
    translation: float  # as a share of the step
    rest: float  # as a share of an expected error, the depth or the focal length

    def within(self, tolerance: "Difference") -> bool:
        return all(value <= limit for value, limit in zip(self, tolerance))  # NaN is not

    def __str__(self) -> str:
        return f"{self.degrees:.2g} degrees, {self.translation * 100:.2g}% of a step, {self.rest * 100:.2g}% elsewhere"


TOLERANCE = {
    "exact": Difference(0.005, 0.001, 0.01),
    "rounded": Difference(0.05, 0.01, 0.05),
    "int8": Difference(0.015, 0.01, 0.25),
}


def estimate(model: CompiledModel, clip: Sequence[np.ndarray]) -> WindowEstimate:
    """For a window of the clip's frames, with the last slot repeated to fill it. A batch's rows are all alike."""
    engine, encode, decode = model.engine, model.encode, model.decode
    image, previous, camera = encode.inputs
    ring = decode.inputs[0]
    engine.write(camera, CAMERA)
    previous[...] = 0
    for place, frame in enumerate(clip, ring.shape[1] - FRAMES):
        engine.write(image, frame)
        encode.run()
        previous[...] = encode.outputs[0]
        ring[:, max(place, 0) :] = encode.outputs[1][:, None]
    decode.run()
    return WindowEstimate(*map(engine.read, decode.outputs))


def difference(got: Sequence[WindowEstimate], wanted: Sequence[WindowEstimate]) -> Difference:
    worst = np.zeros(3)
    for a, b in zip(got, wanted):
        if not all(np.isfinite(x).all() for x in (*a, *b) if x is not None):
            return Difference(np.inf, np.inf, np.inf)
        turn = so3_log(procrustes(a.rotation).swapaxes(-1, -2) @ procrustes(b.rotation))
        step = np.maximum(np.linalg.norm(b.translation, axis=-1, keepdims=True), _SHORT_STEP)
        rest = [
            np.abs(x - y if name.startswith("log_") else (x - y) / (y + 1e-30)).max()
            for name, x, y in list(zip(a._fields, a, b))[2:]
            if x is not None
        ]
        lengths = (np.linalg.norm(x, axis=-1).max() for x in (np.degrees(turn), (a.translation - b.translation) / step))
        worst = np.maximum(worst, [*lengths, max(rest)])
    return Difference(*worst.tolist())
