"""The sliding ring of slots. It lives in the engine's buffers, so nothing but results leaves the device."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from fvo_ros.engine.base import CompiledModel
from fvo_ros.geometry import procrustes
from fvo_ros.model.spec import CameraVector, WindowEstimate


class Ring:
    """Each frame is encoded once. `encode` fills rows, `admit` moves a row into the ring, `stage` takes a window."""

    def __init__(self, model: CompiledModel) -> None:
        self._engine, self._encode, self._decode = model.engine, model.encode, model.decode
        self.batch, self._length, *slot = model.decode.inputs[0].shape
        self._slots = self._engine.zeros((self._length, *slot))
        self._oldest = 0
        self._staged = 0
        self._collect: Callable[[], list[np.ndarray]] = list  # the last decode's outputs, read once

    def encode(self, images: Sequence[np.ndarray], camera: CameraVector | None = None) -> list[np.ndarray]:
        """Encode up to a batch of frames against the reference frame, and return the model's extras."""
        self._collect()  # now, or reading them would wait for this too
        self._engine.write(self._encode.inputs[0][: len(images)], np.stack(images))
        if camera:
            self._engine.write(self._encode.inputs[2], np.array(camera))
        self._encode.run()
        return [self._engine.read(extra) for extra in self._encode.outputs[2:]]

    def refer(self) -> None:
        """Match later frames against the one just encoded."""
        self._encode.inputs[1][...] = self._encode.outputs[0]

    def admit(self, row: int = 0, fill: bool = False) -> None:
        """Replace the oldest slot with an encoded row; with `fill`, as at start-up, replace them all."""
        self._slots[slice(None) if fill else self._oldest] = self._encode.outputs[1][row]
        self._oldest = (self._oldest + 1) % self._length

    def stage(self) -> None:
        """Queue the ring as it stands for the next `decode`."""
        window, older = self._decode.inputs[0][self._staged], self._length - self._oldest
        window[:older], window[older:] = self._slots[self._oldest :], self._slots[: self._oldest]
        self._staged += 1

    def decode_other(self, slots: np.ndarray) -> WindowEstimate:
        """A window that is not the ring's."""
        self._engine.write(self._decode.inputs[0][0], slots)
        self._staged = 1
        return self.decode()[0]

    def decode(self) -> list[WindowEstimate]:
        """The staged windows, unbatched and with true rotations. One that is not finite has NaN rotations."""
        return list(self.start_decoding())

    def start_decoding(self) -> Iterator[WindowEstimate]:
        """`decode`, without waiting for a GPU until the first window is taken or the ring is used again."""
        count, self._staged = self._staged, 0
        if not count:
            return iter(())
        engine, decode = self._engine, self._decode
        self._collect()
        decode.run()
        self._collect = cache(lambda: [engine.read(output)[:count] for output in decode.outputs])
        return _windows(self._collect)


def _windows(collect: Callable[[], list[np.ndarray]]) -> Iterator[WindowEstimate]:
    for row in zip(*collect()):
        yield _projected(WindowEstimate(*row))


def _projected(window: WindowEstimate) -> WindowEstimate:
    usable = np.isfinite(np.concatenate([part.ravel() for part in window if part is not None])).all()
    return window._replace(rotation=procrustes(window.rotation) if usable else window.rotation * np.nan)
