"""Reads other projects' weight files strictly, and runs no code from them."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from fvo_ros.errors import ModelError
from fvo_ros.model.messages import brief

M = TypeVar("M", bound=nn.Module)
_OLD_FORMAT = pickle.dumps(torch.serialization.MAGIC_NUMBER, 2)  # how such a file starts


def filled(kind: type[M], config: dict[str, Any], state: dict[str, Tensor]) -> M:
    """A module that owns `state` itself: half a billion random numbers would take seconds, and double the memory."""
    with torch.device("meta"):
        module = kind(**config)
    module.load_state_dict(state, assign=True)
    return module.eval()


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        # DUSt3R and CroCo keep their command line beside the weights, as a Namespace: plain data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, OSError, EOFError, ValueError, LookupError) as error:
        if found := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise ModelError(
                f"{path} holds a Python object ({found[1]}) that could run code: save it again with only its tensors"
            ) from error
        with path.open("rb") as file:
            if "zipfile format" in str(error) and file.read(len(_OLD_FORMAT)) == _OLD_FORMAT:
                raise ModelError(
                    f"{path} is in PyTorch's old format, which this PyTorch cannot read safely: if you trust it, "
                    "load it and save it again with torch.save"
                ) from error
        # In the Hub's cache `path` is only a link, and deleting that would bring the same bytes back.
        raise ModelError(
            f"{path.resolve()} is corrupt or cut short: delete it, and download or copy it again"
        ) from error


class Checkpoint:
    """Tensors by name. Each is taken once, so that those left over can be named."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors

    @classmethod
    @contextmanager
    def open(cls, path: Path, expected: str) -> Iterator["Checkpoint"]:
        """A tensor that is missing or misshapen within the block becomes a ModelError."""
        content = _read(path)
        try:
            if not isinstance(content, dict):
                raise ValueError("it holds no named tensors")
            tensors = content.get("model_state_dict") or content.get("model") or content
            # torch.compile and DistributedDataParallel leave these prefixes behind.
            yield cls({re.sub(r"^(_orig_mod\.|module\.)+", "", name): value for name, value in tensors.items()})
        except (ValueError, RuntimeError, TypeError, AttributeError, IndexError) as error:
            raise ModelError(f"{path} is not {expected} ({brief(error)}): give the file as it was released") from error

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._tensors)

    def count(self, prefix: str) -> int:
        """How many numbered layers follow `prefix`; at least one, so that their absence is reported by name."""
        return len({name[len(prefix) :].split(".")[0] for name in self._tensors if name.startswith(prefix)}) or 1

    def take(self, name: str, shape: tuple[int, ...] | None = None) -> Tensor:
        """In float32. A size of -1 in `shape` fits any."""
        if name not in self._tensors:
            raise ValueError(f"the key {name} is missing")
        tensor = self._tensors.pop(name).float()
        if shape and (tensor.ndim != len(shape) or any(want not in (-1, n) for want, n in zip(shape, tensor.shape))):
            raise ValueError(f"{name} has shape {tuple(tensor.shape)}, not {shape}")
        if not tensor.sum().isfinite():
            raise ValueError(f"{name} is not finite")
        return tensor

    def pair(self, name: str) -> tuple[Tensor, Tensor]:
        weight = self.take(f"{name}.weight")
        return weight, self.take(f"{name}.bias", weight.shape[:1])

    def renamed(self, names: dict[str, str], ours: str = "", theirs: str = "") -> dict[str, Tensor]:
        """Weights and biases under our names. `names` maps ours to the file's, after the two prefixes."""
        return {
            f"{ours}{name}.{leaf}": tensor
            for name, source in names.items()
            for leaf, tensor in zip(("weight", "bias"), self.pair(theirs + source))
        }

    def require_all_taken(self) -> None:
        if self._tensors:
            raise ValueError(f"the key {min(self._tensors)} is unknown")
