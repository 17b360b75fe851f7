"""PyTorch: the reference."""

import numpy as np
import torch

from fvo_ros.engine.base import Buffer, Compiled, Engine, Graph


class TorchEngine(Engine):
    name = "torch"

    def compile(self, graph: Graph) -> Compiled:
        if self.threads:
            torch.set_num_threads(self.threads)
        module, samples = graph.source()
        inputs = [tensor.clone() for tensor in samples[0]]
        with torch.no_grad():
            outputs = [tensor.clone() for tensor in module(*inputs)]

        @torch.no_grad()
        def run() -> None:
            for buffer, tensor in zip(outputs, module(*inputs)):
                buffer.copy_(tensor)

        return Compiled(inputs, outputs, run)

    def zeros(self, shape: tuple[int, ...]) -> Buffer:
        return torch.zeros(shape)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        buffer.copy_(torch.tensor(array))

    def read(self, buffer: Buffer) -> np.ndarray:
        return np.array(buffer.cpu().numpy(), float)
