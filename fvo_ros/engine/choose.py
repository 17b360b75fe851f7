"""Picks the fastest engine and precision that work here, and says why."""

import gc
import logging
import time
from dataclasses import replace
from typing import NamedTuple

from fvo_ros.engine import hardware
from fvo_ros.engine.base import CompiledModel, Engine, OutOfMemory
from fvo_ros.engine.build import Builder
from fvo_ros.errors import EngineError, FvoError, SettingsError
from fvo_ros.model.files import ModelFile
from fvo_ros.model.messages import brief
from fvo_ros.settings import Settings

__all__ = ["CompiledModel", "compile_model", "replay_batch"]

log = logging.getLogger(__name__)

_REPLAY_BATCH = 8
_REPLAY_MEMORY = 6 << 30  # a smaller card is kept busy by one window


class Choice(NamedTuple):
    name: str
    precision: str
    gpu: bool
    fused: bool = False

    def __str__(self) -> str:
        return f"{'fused ' * self.fused}{self.name} in {self.precision}"


def choices(model: ModelFile, settings: Settings) -> tuple[list[Choice], str]:
    """What to try, fastest first, and why that order."""
    no_gpu = "it runs on the CPU" if settings.engine == "onnxruntime" else hardware.why_no_gpu()
    if settings.engine == "tensorrt" and no_gpu:
        raise EngineError(f"engine tensorrt needs an NVIDIA GPU, and {no_gpu}: use engine auto")
    if settings.engine != "auto":
        names, why = [settings.engine], "as asked"
    elif no_gpu:
        names, why = ["onnxruntime"], no_gpu
    elif hardware.tensorrt_packages():
        names, why = ["tensorrt", "torch"], "the fastest that is installed"
    else:
        names, why = ["torch"], "torch-tensorrt is not installed"

    if settings.precision == "float16" and not model.spec.half_precision:
        raise SettingsError(f"the {model.architecture} model needs float32: leave precision at auto")
    if settings.precision == "float16" and names == ["onnxruntime"]:
        raise SettingsError("float16 is for engines tensorrt and torch, not onnxruntime: leave precision at auto")
    if settings.precision == "int8" and not (model.spec.matches and names == ["onnxruntime"]):
        raise SettingsError("int8 is for the small model on engine onnxruntime: leave precision at auto")
    half = settings.precision == "float16" or (
        settings.precision == "auto" and model.spec.half_precision and not no_gpu
    )
    order = [Choice(name, precision, not no_gpu) for precision in ["float16"] * half + ["float32"] for name in names]
    if (plain := Choice("torch", "float16", True)) in order and hardware.has_triton():
        order.insert(order.index(plain), plain._replace(fused=True))
    if settings.engine == "auto" and not no_gpu:
        order.append(Choice("onnxruntime", "float32", False))
    int8 = settings.precision == "int8" or (settings.precision == "auto" and model.spec.matches and hardware.has_vnni())
    if int8 and order[-1].name == "onnxruntime":
        order.insert(-1, Choice("onnxruntime", "int8", False))
    return order, why


def _engine(choice: Choice, threads: int, matches: bool) -> Engine:
    if choice.name == "onnxruntime":
        from fvo_ros.engine.onnx_runtime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(choice.precision, threads, small_graphs=matches)
    if choice.name == "tensorrt":
        from fvo_ros.engine.tensorrt import TensorRTEngine

        return TensorRTEngine(choice.precision, threads)
    from fvo_ros.engine.fused import FusedEngine
    from fvo_ros.engine.pytorch import TorchEngine

    return (FusedEngine if choice.fused else TorchEngine)(choice.precision, threads, choice.gpu)


def _warn_of_rate(compiled: CompiledModel, window_step: int, batch: int) -> None:
    start = time.perf_counter()
    compiled.encode.run()
    middle = time.perf_counter()
    compiled.decode.run()
    seconds = middle - start + (time.perf_counter() - middle) / window_step
    log.warning(
        "on this CPU expect about %.3g frames a second from this model; for more, use an NVIDIA GPU or the small model",
        batch / seconds,
    )


def compile_model(model: ModelFile, settings: Settings, batch: int = 1) -> CompiledModel:
    order, why = choices(model, settings)
    builder, failures = Builder(model, batch, settings.threads), []
    for choice in order:
        try:
            compiled = builder.on(_engine(choice, settings.threads, model.spec.matches))
            break
        except OutOfMemory:
            raise
        except Exception as error:  # drivers, exporters and runtimes share no narrower type
            if isinstance(error, FvoError) and not isinstance(error, EngineError):
                raise
            if choice.gpu and ("out of memory" in str(error) or "ALLOC_FAILED" in str(error)):
                raise OutOfMemory from error
            failures.append(f"{choice} cannot be used: {error if isinstance(error, EngineError) else brief(error)}")
            if choice is order[-1]:
                raise EngineError(f"{failures[-1]}; or try another engine") from error
            log.warning("%s", failures[-1])
        gc.collect()  # gives the failed engine's GPU memory to the next
    if compiled.engine.device == "CPU" and not model.spec.matches:
        _warn_of_rate(compiled, settings.window_step, batch)
    return replace(compiled, description=f"{compiled.engine} ({'; '.join(failures) or why})")


def replay_batch(model: ModelFile, settings: Settings) -> int:
    """How many frames, and windows, an offline run should hand over at once."""
    if model.spec.matches or not choices(model, settings)[0][0].gpu:
        return 1
    import torch

    # The card's size, not what is free now, so that every run finds the engine that fvo build-engine left.
    return _REPLAY_BATCH if torch.cuda.get_device_properties(0).total_memory >= _REPLAY_MEMORY else 1
