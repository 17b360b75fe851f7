"""A PyTorch module as an ONNX file."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn


def export_onnx(module: nn.Module, inputs: tuple[Tensor, ...], path: Path) -> None:
    # The exporter's remarks are about its own internals, and nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, inputs, path, dynamo=True, opset_version=20, verbose=False)
