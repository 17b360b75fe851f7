"""Each graph as one TensorRT engine, converted by torch-tensorrt and replayed as a CUDA graph.

Loading needs TensorRT alone, so a cached start does not pay for importing torch-tensorrt.
"""

import inspect
import json
import logging
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fvo_ros.engine.base import CachingEngine, Compiled, OutOfMemory, Unfit
from fvo_ros.engine.hardware import tensorrt_packages
from fvo_ros.engine.pytorch import TensorEngine, cuda_graph
from fvo_ros.errors import EngineError

_PLAN, _PORTS = "graph.plan", "ports.json"


def convert(module: nn.Module, inputs: tuple[Tensor, ...], scratch: Path) -> tuple[bytes, dict[str, Any]]:
    """The serialised engine, and the shapes of its inputs and outputs by name, in order."""
    # Its remarks are about its own internals, but TensorRT's errors come through the second logger.
    logging.getLogger("torch_tensorrt").setLevel(logging.CRITICAL)
    logging.getLogger("torch_tensorrt [TensorRT Conversion Context]").setLevel(logging.ERROR)
    from torch_tensorrt.dynamo import convert_exported_program_to_serialized_trt_engine as to_engine
    from torch_tensorrt.dynamo.conversion._TRTInterpreter import UnsupportedOperatorException

    with torch.no_grad():
        program = torch.export.export(module, inputs, strict=False)
    results = program.graph.output_node().args[0]
    ports = {
        "inputs": {name: list(x.shape) for name, x in zip(program.graph_signature.user_inputs, inputs)},
        "outputs": {f"output{i}": list(node.meta["val"].shape) for i, node in enumerate(results)},
    }
    # Types stay as the module has them, so TensorRT cannot move a norm to float16. Newer versions always do this.
    typed = {"use_explicit_typing": True} if "use_explicit_typing" in inspect.signature(to_engine).parameters else {}
    try:
        plan = to_engine(
            program,
            arg_inputs=list(inputs),
            disable_tf32=True,
            decompose_attention=True,  # a trace on the CPU names a kernel that 2.11 cannot convert
            offload_module_to_cpu=True,  # the weights never reach the GPU but inside the engine
            timing_cache_path=str(scratch / "timing.cache"),
            **typed,
        )
    except UnsupportedOperatorException as error:
        raise Unfit(f"torch-tensorrt lacks an operator ({error.__cause__}): update it") from error
    except UnboundLocalError as error:  # how 2.11 and older end after any failure, which they only log
        raise EngineError("torch-tensorrt failed to build: update it") from error
    return plan, ports


class TensorRTEngine(TensorEngine, CachingEngine):
    name = "tensorrt"

    def __init__(self, precision: str, threads: int) -> None:
        super().__init__(precision, threads, gpu=True)
        packages = tensorrt_packages()
        if packages is None:
            raise EngineError("it needs torch-tensorrt or torch-tensorrt-rtx: install one")
        self._converter, library = packages
        self._trt = import_module(library)

    def versions(self) -> dict[str, str]:
        card = {"capability": str(torch.cuda.get_device_capability())}
        return super().versions() | card | {"converter": self._converter, "tensorrt": self._trt.__version__}

    def build(self, module: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> None:
        self._require_room(sum(weight.nbytes for weight in module.parameters()))
        plan, ports = convert(module, inputs, folder)
        (folder / _PLAN).write_bytes(plan)
        (folder / _PORTS).write_text(json.dumps(ports))

    def load(self, folder: Path) -> Compiled:
        trt = self._trt
        self._require_room((folder / _PLAN).stat().st_size)
        runtime = trt.Runtime(trt.Logger(trt.Logger.ERROR))
        engine = runtime.deserialize_cuda_engine((folder / _PLAN).read_bytes())
        if engine is None:
            raise EngineError(f"TensorRT cannot load its engine: delete {folder.parent}")
        self._require_room(engine.device_memory_size_v2)
        context = engine.create_execution_context()
        if context is None:
            raise EngineError("TensorRT cannot start on this card: update the driver")
        ports = json.loads((folder / _PORTS).read_text())
        inputs, outputs = ({name: self.zeros(shape) for name, shape in ports[side].items()} for side in ports)
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            context.set_tensor_address(name, (inputs | outputs)[name].data_ptr())

        def launch(_owners: object = (runtime, engine, inputs, outputs)) -> None:
            if not context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
                raise EngineError("TensorRT cannot run its engine")

        return Compiled(list(inputs.values()), list(outputs.values()), cuda_graph(launch))

    @staticmethod
    def _require_room(size: int) -> None:
        """TensorRT answers a failed allocation with None, as it does every other fault, so ask first."""
        torch.cuda.empty_cache()
        # A Jetson shares the system's memory, and reports the page cache as taken.
        if not torch.cuda.get_device_properties(0).is_integrated and torch.cuda.mem_get_info()[0] < size:
            raise OutOfMemory
