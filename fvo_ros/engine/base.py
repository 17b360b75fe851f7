"""The one interface over all engines."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fvo_ros.engine import cache
from fvo_ros.errors import EngineError

if TYPE_CHECKING:
    from torch import Tensor, nn

log = logging.getLogger(__name__)

Buffer = Any  # a NumPy array or a torch tensor, wherever the engine computes; both slice and assign alike
Samples = list[tuple["Tensor", ...]]

# The largest error of any output, as a share of that output's largest value.
TOLERANCE = {"float32": 1e-2, "float16": 2e-2}


@dataclass(frozen=True)
class Graph:
    """A float32 tensor function at a fixed batch size."""

    name: str
    identity: str  # changes whenever the function does
    source: Callable[[], tuple["nn.Module", Samples]]  # called only when the cache cannot serve


@dataclass(frozen=True)
class Compiled:
    """Fill `inputs` in place, call `run`, and read `outputs` before the next run."""

    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    run: Callable[[], object]


class Engine(ABC):
    name: ClassVar[str]

    def __init__(self, precision: str, threads: int) -> None:
        self.precision, self.threads = precision, threads
        self.device = "CPU"

    @abstractmethod
    def compile(self, graph: Graph) -> Compiled: ...

    def zeros(self, shape: tuple[int, ...]) -> Buffer:
        return np.zeros(shape, np.float32)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        buffer[...] = array

    def read(self, buffer: Buffer) -> np.ndarray:
        """A float64 copy."""
        return np.array(buffer, float)

    def check(self, graph: Graph, compiled: Compiled, module: "nn.Module", samples: Samples) -> None:
        """Compare with PyTorch in float32."""
        import torch

        for sample in samples:
            with torch.no_grad():
                wanted = [output.cpu().numpy() for output in module(*sample)]
            for buffer, tensor in zip(compiled.inputs, sample):
                self.write(buffer, tensor.cpu().numpy())
            compiled.run()
            for buffer, want in zip(compiled.outputs, wanted):
                error = np.abs(self.read(buffer) - want).max() / (np.abs(want).max() + 1e-6)
                if not error <= TOLERANCE[self.precision]:
                    raise EngineError(
                        f"{self.name} in {self.precision} is {error:.1%} off the reference on the {graph.name} graph: "
                        "use engine torch"
                    )


class CachingEngine(Engine):
    """An engine whose build is slow enough to keep on disk."""

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """The libraries and hardware that a built file depends on."""

    @abstractmethod
    def build(self, module: "nn.Module", inputs: tuple["Tensor", ...], folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> Compiled: ...

    def compile(self, graph: Graph) -> Compiled:
        key = {"engine": self.name, "precision": self.precision, "graph": graph.identity, **self.versions()}
        with cache.entry(f"{self.name}-{graph.name}", key) as entry:
            if not entry.is_whole():
                log.info("building the %s graph for %s; later runs take it from the cache", graph.name, self.name)
                module, samples = graph.source()
                with entry.replacing() as folder:
                    self.build(module, samples[0], folder)
                    self.check(graph, self.load(folder), module, samples)
            return self.load(entry.folder)
