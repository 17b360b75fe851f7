"""Picks an engine and compiles a model's graphs on it."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fvo_ros.engine.base import Compiled, Engine, Graph
from fvo_ros.errors import EngineError
from fvo_ros.model.files import ModelFile
from fvo_ros.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CompiledModel:
    engine: Engine
    encode: Compiled
    decode: Compiled
    description: str  # which engine runs, where, and why


def _code_digest(architecture: str) -> str:
    """A cached graph is stale once the code that defines it changes."""
    room = Path(__file__).parents[1] / "model"
    sources = [room / "block.py", room / "graphs.py", *sorted(room.glob(f"{architecture}/*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _graphs(model: ModelFile, batch: int) -> list[Graph]:
    network = cache(model.load)
    identity = f"{model.digest()} {_code_digest(model.architecture)} batch {batch}"

    def named(name: str) -> Graph:
        def source() -> tuple:
            from fvo_ros.model.graphs import graph

            return graph(network(), name, batch)

        return Graph(name, identity, source)

    return [named("encode"), named("decode")]


def compile_model(model: ModelFile, settings: Settings, batch: int = 1) -> CompiledModel:
    engine: Engine
    if settings.engine == "tensorrt":
        raise EngineError("engine tensorrt needs an NVIDIA GPU")
    if settings.engine == "torch":
        from fvo_ros.engine.pytorch import TorchEngine

        engine = TorchEngine("float32", settings.threads)
    else:
        from fvo_ros.engine.onnx_runtime import OnnxRuntimeEngine

        engine = OnnxRuntimeEngine("float32", settings.threads)
    encode, decode = map(engine.compile, _graphs(model, batch))
    return CompiledModel(engine, encode, decode, f"{engine.name} on {engine.device}, {engine.precision}")
