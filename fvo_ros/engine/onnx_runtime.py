"""ONNX Runtime on the CPU. With a cached graph it never imports PyTorch."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnxruntime

from fvo_ros.engine import hardware
from fvo_ros.engine.base import CachingEngine, Compiled

if TYPE_CHECKING:
    from torch import Tensor, nn

_FILE = "graph.onnx"


class OnnxRuntimeEngine(CachingEngine):
    name = "onnxruntime"

    def __init__(self, precision: str, threads: int, small_graphs: bool) -> None:
        threads = threads or min(os.cpu_count() or 1, 2 if small_graphs else 4)
        # The steps of a small graph are too short to share out. A second thread does more good on the other graph.
        overlaps = small_graphs and threads > 1
        super().__init__(precision, threads // 2 if overlaps else threads)
        self.overlaps = overlaps

    def versions(self) -> dict[str, str]:
        return {"onnxruntime": onnxruntime.__version__}

    def build(self, module: "nn.Module", inputs: tuple["Tensor", ...], folder: Path) -> None:
        from fvo_ros.engine.onnx_export import export_onnx
        from fvo_ros.engine.onnx_int8 import quantise

        export_onnx(module, inputs, folder / _FILE)
        if self.precision == "int8":
            quantise(folder / _FILE)

    def load(self, folder: Path) -> Compiled:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 3
        options.enable_mem_reuse = False  # freed memory is still recycled, and reshapes are copied less often
        # Spinning threads collapse when another program wants the core.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not hardware.has_vnni():  # there the usual int8 kernel clips its sums; this picks a slower, exact one
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(folder / _FILE, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        buffers = []
        for ports, bind in (session.get_inputs(), binding.bind_input), (session.get_outputs(), binding.bind_output):
            buffers.append([self.zeros(tuple(port.shape)) for port in ports])
            for port, buffer in zip(ports, buffers[-1]):
                bind(port.name, "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
        return Compiled(buffers[0], buffers[1], partial(session.run_with_iobinding, binding))
