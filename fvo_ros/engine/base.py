"""The one interface over all engines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fvo_ros.errors import EngineError

if TYPE_CHECKING:
    from torch import Tensor, nn

Buffer = Any  # a NumPy array or a torch tensor, wherever the engine computes; both slice and assign alike
# Gives a module and inputs that fix its shapes. It imports PyTorch, so it is called only when no file can serve.
Source = Callable[[], tuple["nn.Module", tuple["Tensor", ...]]]


class Unfit(EngineError):
    """A failure that the same weights, libraries and hardware would repeat."""


class OutOfMemory(EngineError):
    def __str__(self) -> str:
        return "the GPU has too little free memory: close other programs that use it, or take the small model"


@dataclass(frozen=True)
class Compiled:
    """Fill `inputs` in place, call `run`, and read `outputs` before the next run. All are float32."""

    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    run: Callable[[], object]


class Engine(ABC):
    name: ClassVar[str]
    exact: ClassVar[bool] = True  # False if even its float32 takes short cuts, and needs the looser tolerance

    def __init__(self, precision: str, threads: int) -> None:
        self.precision, self.threads = precision, threads
        self.device = "CPU"
        self.overlaps = False  # whether it pays to run one graph on a second thread beside the other

    def __str__(self) -> str:
        return f"{self.name} on {self.device}, {self.precision}"

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The libraries and hardware that its files and results depend on."""

    @abstractmethod
    def compile(self, source: Source, folder: Path) -> Compiled:
        """`folder` is this function's place in the cache. It exists if an earlier call left files there."""

    def zeros(self, shape: tuple[int, ...]) -> Buffer:
        return np.zeros(shape, np.float32)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        buffer[...] = array

    def read(self, buffer: Buffer) -> np.ndarray:
        """A float64 copy."""
        return np.array(buffer, float)


class CachingEngine(Engine):
    """An engine whose build is slow enough to keep on disk."""

    @abstractmethod
    def build(self, module: "nn.Module", inputs: tuple["Tensor", ...], folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> Compiled: ...

    def compile(self, source: Source, folder: Path) -> Compiled:
        if not folder.exists():
            folder.mkdir()
            self.build(*source(), folder)
        return self.load(folder)


@dataclass(frozen=True)
class CompiledModel:
    engine: Engine
    encode: Compiled
    decode: Compiled
    description: str = ""  # which engine runs, where, and why
    agreement: str = ""  # how close it came to the reference when it was built
