"""PyTorch: the reference on a CPU, and a CUDA graph on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fvo_ros.engine.base import Buffer, Compiled, Engine, Source


@contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 keeps 10 bits, too few for sub-pixel flow or a rotation. The host program gets its settings back."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


_side_stream = cache(torch.cuda.Stream)  # one for all graphs, since cuBLAS keeps a workspace for each stream


def cuda_graph(launch: Callable[[], None]) -> Callable[[], None]:
    """Record the kernels that `launch` starts, to replay them in one call on the caller's stream."""
    graph, side = torch.cuda.CUDAGraph(), _side_stream()
    side.wait_stream(torch.cuda.current_stream())
    with without_tf32():
        with torch.cuda.stream(side):
            for _ in range(3):  # first calls allocate and tune, which a capture forbids
                launch()
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            launch()

    # A CUDA graph knows only addresses: the default argument keeps the weights and buffers behind them alive.
    def replay(_owner: object = launch) -> None:
        graph.replay()

    return replay


class TensorEngine(Engine):
    """An engine whose buffers are torch tensors."""

    def __init__(self, precision: str, threads: int, gpu: bool) -> None:
        super().__init__(precision, threads)
        self.gpu, self.place = gpu, "cuda" if gpu else "cpu"
        if gpu:
            self.device = torch.cuda.get_device_name()
        if threads:
            torch.set_num_threads(threads)

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def zeros(self, shape: tuple[int, ...]) -> Buffer:
        return torch.zeros(shape, dtype=torch.float32, device=self.place)

    def write(self, buffer: Buffer, array: np.ndarray) -> None:
        # Pixels cross to the GPU as bytes, and become floats there.
        buffer.copy_(torch.tensor(np.ascontiguousarray(array), device=self.place))

    def read(self, buffer: Buffer) -> np.ndarray:
        return np.array(buffer.cpu().numpy(), float)


class TorchEngine(TensorEngine):
    name = "torch"

    def compile(self, source: Source, folder: Path) -> Compiled:
        module, examples = source()
        module.to(self.place)
        inputs = [self.zeros(example.shape) for example in examples]
        outputs: list[Tensor] = []

        @torch.no_grad()
        def launch() -> None:
            results = module(*inputs)
            if not outputs:
                outputs.extend(self.zeros(result.shape) for result in results)
            for buffer, result in zip(outputs, results):
                buffer.copy_(result)

        if self.gpu:
            return Compiled(inputs, outputs, cuda_graph(launch))
        launch()
        return Compiled(inputs, outputs, launch)
