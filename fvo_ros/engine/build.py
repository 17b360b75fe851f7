"""A model's two graphs on a given engine: from the cache, or built, checked and then stored."""

import gc
import hashlib
import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cache as remember
from functools import cached_property, partial
from pathlib import Path

from fvo_ros.engine import cache, check
from fvo_ros.engine.base import CompiledModel, Engine, Unfit
from fvo_ros.engine.trials import trial_clips
from fvo_ros.model.files import ModelFile
from fvo_ros.model.spec import WindowEstimate

log = logging.getLogger(__name__)

_VERDICT = "verdict.json"


def _code_digest(model: ModelFile) -> str:
    """A cached graph is stale once the code that defines, converts or checks it changes."""
    networks = "small" if model.architecture == "small" else "vit"
    patterns = [f"engine/{name}.py" for name in ("check", "fused", "onnx_*", "tensorrt", "trials")]
    patterns += "model/block.py", "model/graphs.py", f"model/{networks}/*.py"
    package = Path(__file__).parents[1]
    sources = [path for pattern in patterns for path in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def assemble(model: ModelFile, engine: Engine, batch: int, folder: Path) -> CompiledModel:
    """Unchecked. The weights are loaded only if the engine asks for them."""
    network = remember(partial(model.load, half=engine.precision == "float16"))

    def source(name: str, slot_shape: Sequence[int] = ()) -> tuple:
        from fvo_ros.model.graphs import graph

        return graph(network(), name, batch, slot_shape)

    encode = engine.compile(partial(source, "encode"), folder / "encode")
    decode = engine.compile(partial(source, "decode", encode.outputs[1].shape[1:]), folder / "decode")
    return CompiledModel(engine, encode, decode)


def reference(model: ModelFile, threads: int = 0) -> CompiledModel:
    """PyTorch in float32 on the CPU, where there is no TF32 and it costs no GPU memory."""
    from fvo_ros.engine.pytorch import TorchEngine

    return assemble(model, TorchEngine("float32", threads, gpu=False), 1, Path())


class Builder:
    """For one model at one batch size. It runs the reference once, however many engines are tried."""

    def __init__(self, model: ModelFile, batch: int, threads: int) -> None:
        self.model, self.batch, self.threads = model, batch, threads

    def _estimates(self, compiled: CompiledModel) -> list[WindowEstimate]:
        return [check.estimate(compiled, clip) for clip in trial_clips(self.model.spec)]

    @cached_property
    def _wanted(self) -> list[WindowEstimate]:
        return self._estimates(reference(self.model, self.threads))

    def _checked(self, engine: Engine, folder: Path) -> CompiledModel:
        wanted = self._wanted  # first, since this finds a bad file soonest
        compiled = assemble(self.model, engine, self.batch, folder)
        kind = "exact" if engine.exact and engine.precision == "float32" else "rounded"
        if engine.precision == "int8":  # bytes cannot overflow, and a blank frame's flow is all rounding
            kind, wanted = "int8", wanted[:1]
        difference = check.difference(self._estimates(compiled), wanted)
        if not difference.within(check.TOLERANCE[kind]):
            how = f"are off PyTorch's in float32 by {difference}" if difference.degrees <= 180 else "are not finite"
            raise Unfit(f"its poses {how}")
        return replace(compiled, agreement=f"match PyTorch in float32 to {difference}")

    def on(self, engine: Engine) -> CompiledModel:
        if (engine.name, engine.device, engine.precision) == ("torch", "CPU", "float32"):
            return replace(assemble(self.model, engine, self.batch, Path()), agreement="are the reference")
        key = {"engine": str(engine), "weights": cache.digest(self.model.path), "batch": str(self.batch)}
        with cache.entry(engine.name, key | {"code": _code_digest(self.model)} | engine.versions()) as entry:
            compiled = None
            if not entry.is_whole():
                log.info("building and checking %s; later runs take it from the cache", engine)
                with entry.replacing() as folder:
                    try:
                        compiled = self._checked(engine, folder)
                        verdict = {"fit": True, "words": compiled.agreement}
                    except Unfit as error:  # remembered, or every start would spend minutes to fail again
                        verdict = {"fit": False, "words": str(error)}
                        for graph in list(folder.iterdir()):
                            shutil.rmtree(graph)
                    (folder / _VERDICT).write_text(json.dumps(verdict))
                gc.collect()  # exporters leave the weights in reference cycles
            verdict = json.loads((entry.folder / _VERDICT).read_text())
            if not verdict["fit"]:
                raise Unfit(verdict["words"])
            compiled = compiled or assemble(self.model, engine, self.batch, entry.folder)
        return replace(compiled, agreement=str(verdict["words"]))
