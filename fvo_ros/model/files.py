"""Finds, describes, loads and saves model files. Only loading and saving import PyTorch."""

import hashlib
import json
import os
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from fvo_ros.errors import ModelError
from fvo_ros.model.spec import SPECS, Spec

if TYPE_CHECKING:
    from fvo_ros.model.network import Network

FORMAT = 1
_HEADER = "fvo_ros"  # the safetensors metadata entry that describes the model
_CLASSES = {"small": ("small.network", "Small")}


@dataclass(frozen=True)
class ModelFile:
    path: Path
    architecture: str
    config: dict[str, Any]

    @property
    def spec(self) -> Spec:
        return SPECS[self.architecture]

    def digest(self) -> str:
        """Identifies the weights, for the engine cache."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()

    def load(self) -> "Network":
        """The network in evaluation mode, on the CPU. Every weight must be in the file, and finite."""
        from safetensors.torch import load_file

        module, name = _CLASSES[self.architecture]
        try:
            network: Network = getattr(import_module(f"fvo_ros.model.{module}"), name)(**self.config)
            weights = load_file(self.path)
            network.load_state_dict(weights)
        except (RuntimeError, TypeError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:300]
            raise ModelError(f"{self.path} does not hold a whole {self.architecture} model: {cause}") from error
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ModelError(f"{self.path} is corrupt: it holds weights that are not finite")
        return network.eval()


def find_model(name: str) -> ModelFile:
    """By name or path."""
    path = Path(str(resources.files("fvo_ros.model") / "small.safetensors") if name == "small" else name).expanduser()
    if not path.is_file():
        raise ModelError(f"no model file at {path}: give small, or the path of a model file")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER])
        version, architecture, config = header["format"], header["architecture"], header["config"]
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{path} is corrupt or cut short ({error}): copy or install it again") from error
    except (KeyError, ValueError, TypeError) as error:
        raise ModelError(f"{path} does not describe an fvo_ros model: give a file written by fvo train") from error
    if version != FORMAT or architecture not in _CLASSES:
        raise ModelError(f"{path} holds a {architecture} model in format {version}: update fvo_ros to read it")
    return ModelFile(path, architecture, config)


def save_model(network: "Network", path: Path, origin: str) -> None:
    """Write one self-describing file, atomically. `origin` says in words how the weights were made."""
    from safetensors.torch import save

    header = {"format": FORMAT, "architecture": network.architecture, "config": network.config, "origin": origin}
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_bytes(save(weights, {_HEADER: json.dumps(header)}))
    partial.replace(path)
