"""PyTorch on a GPU, with the small steps between a layer's matrix products fused by torch.compile."""

from pathlib import Path

import torch
from torch import nn

from fvo_ros.engine.base import Compiled, Source
from fvo_ros.engine.pytorch import TorchEngine


class FusedEngine(TorchEngine):
    def __str__(self) -> str:
        return f"{super().__str__()}, fused"

    def compile(self, source: Source, folder: Path) -> Compiled:
        module, examples = source()
        # One by one: the layers of a stack are alike, so the first one's kernels serve them all.
        for stack in module.modules():
            for layer in stack if isinstance(stack, nn.ModuleList) else ():
                layer.compile(dynamic=False, options={"compile_threads": 1})
        new, kernels = (
            not folder.exists(),
            folder / "kernels",
        )  # PyTorch's own cache lies in /tmp, and may not outlive a reboot
        if kernels.exists():
            torch.compiler.load_cache_artifacts(kernels.read_bytes())
        compiled = super().compile(lambda: (module, examples), folder)
        if new:
            folder.mkdir()
            if made := torch.compiler.save_cache_artifacts():
                kernels.write_bytes(made[0])
        return compiled
