"""Finds, describes, loads and saves model files. Only loading and saving import PyTorch."""

import json
import os
from dataclasses import dataclass
from importlib import import_module, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from fvo_ros.errors import FvoError, ModelError, OutputError
from fvo_ros.model.hub import RELEASES, download_release
from fvo_ros.model.messages import brief
from fvo_ros.model.spec import SPECS, Spec

if TYPE_CHECKING:
    from fvo_ros.model.network import Network

FORMAT = 1
_HEADER = "fvo_ros"  # the safetensors metadata entry that describes the model
_CLASSES = {"small": ("small.network", "Small"), "paper": ("vit.paper", "Paper"), "calfvo": ("vit.calfvo", "CalfVO")}
_PYTORCH_SUFFIXES = (".pth", ".pt")


@dataclass(frozen=True)
class ModelFile:
    path: Path
    architecture: str
    config: dict[str, Any]  # empty for a CalfVO checkpoint, whose sizes are read from its tensors

    @property
    def spec(self) -> Spec:
        return SPECS[self.architecture]

    def load(self, half: bool = False) -> "Network":
        """The network in evaluation mode, on the CPU. Every weight must be in the file, and finite."""
        network = self._read()
        if half:
            network.use_half()
        return network.eval()

    def _read(self) -> Any:
        from safetensors.torch import load_file

        from fvo_ros.model.vit.calfvo import load_calfvo
        from fvo_ros.model.vit.checkpoint import filled

        if self.architecture == "calfvo" and not self.config:
            return load_calfvo(self.path)
        module, name = _CLASSES[self.architecture]
        kind = getattr(import_module(f"fvo_ros.model.{module}"), name)
        try:
            weights = {name: tensor.float() for name, tensor in load_file(self.path).items()}
            if self.architecture == "small":  # it computes tables as it is made, so it cannot start empty
                network = kind(**self.config)
                network.load_state_dict(weights)
            else:
                network = filled(kind, self.config, weights)
        except (RuntimeError, TypeError, KeyError, SafetensorError, FvoError) as error:
            raise ModelError(
                f"{self.path} does not hold a whole {self.architecture} model ({brief(error)}): copy or train it again"
            ) from error
        if not all(tensor.sum().isfinite() for tensor in weights.values()):
            raise ModelError(f"{self.path} holds weights that are not finite: copy or train it again")
        return network


def _locate(name: str) -> Path:
    if name in RELEASES:
        return download_release(name)
    if name == "paper":
        raise ModelError("paper comes without weights: train it with fvo train, and give the path of the result")
    path = Path(str(resources.files("fvo_ros.model") / "small.safetensors") if name == "small" else name).expanduser()
    if not path.is_file():
        raise ModelError(f"no model file at {path}: give small, {', '.join(RELEASES)}, or the path of a model file")
    if not os.access(path, os.R_OK):
        raise ModelError(f"{path} may not be read by this user: change its permissions")
    return path


def find_model(name: str) -> ModelFile:
    """By name or path. A released checkpoint is downloaded on first use."""
    path = _locate(name)
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})[_HEADER])
        version, architecture, config = header["format"], str(header["architecture"]), header["config"]
    except (SafetensorError, OSError) as error:
        if path.suffix in _PYTORCH_SUFFIXES:
            return ModelFile(path, "calfvo", {})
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
    try:
        partial.write_bytes(save(weights, {_HEADER: json.dumps(header)}))
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
