"""Typed settings, declared once. ROS parameters, command-line flags and their docs derive from these fields."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from fvo_ros.errors import SettingsError

T = TypeVar("T", bound="Checked")


def setting(default: Any, about: str, *, limits: tuple[float, float] | None = None, choices: tuple = ()) -> Any:
    """Declare a field. Its type is its default's: bool, int, float, str, or a tuple of as many floats."""
    return field(default=default, metadata={"about": about, "limits": limits, "choices": choices})


def _checked(name: str, value: Any, default: Any, limits: tuple[float, float] | None, choices: tuple) -> Any:
    if isinstance(default, tuple):
        if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != len(default):
            raise SettingsError(f"{name} takes a list of {len(default)} numbers, not {value!r}")
        return tuple(_checked(name, item, 0.0, limits, ()) for item in value)
    # People write 1 for 1.0, take numbers out of arrays, and pass paths as Path.
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(default, float) and isinstance(value, int | float) and not isinstance(value, bool):
        value = float(value)
    elif isinstance(default, str) and hasattr(value, "__fspath__"):
        value = str(value)
    if type(value) is not type(default):
        kind = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[type(default)]
        raise SettingsError(f"{name} takes {kind}, not {value!r}")
    if choices and value not in choices:
        raise SettingsError(f"{name} is one of {', '.join(map(str, choices))}, not {value!r}")
    if limits and not limits[0] <= value <= limits[1]:
        raise SettingsError(f"{name} lies between {limits[0]:g} and {limits[1]:g}, not {value!r}")
    return value


@dataclass(frozen=True)
class Checked:
    """A group of settings that cannot hold a wrong type or value."""

    def __post_init__(self) -> None:
        for f in fields(self):
            value = _checked(f.name, getattr(self, f.name), f.default, f.metadata["limits"], f.metadata["choices"])
            object.__setattr__(self, f.name, value)

    @classmethod
    def from_mapping(cls: type[T], values: Mapping[str, Any]) -> T:
        known = [f.name for f in fields(cls)]
        for name in values:
            if name not in known:
                close = difflib.get_close_matches(str(name), known, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(known)}"
                raise SettingsError(f"unknown setting {name!r}: {hint}")
        return cls(**values)


@dataclass(frozen=True)
class Settings(Checked):
    """What the odometry itself can be told."""

    model: str = setting("small", "small, calfvo-croco, calfvo-dinov2, or the path of a model file")
    engine: str = setting(
        "auto", "auto takes the fastest that is installed", choices=("auto", "tensorrt", "torch", "onnxruntime")
    )
    precision: str = setting(
        "auto",
        "auto is the fastest that agrees with float32 for this model",
        choices=("auto", "float32", "float16", "int8"),
    )
    threads: int = setting(0, "CPU threads for the networks; 0 chooses", limits=(0, 256))
    camera_height: float = setting(
        0.0, "metres above the ground, on a ground vehicle: makes the scale metric; 0 is unknown", limits=(0, 1000)
    )
    scale: float = setting(0.0, "factor on the model's translations, as fvo bench fits it; 0 is none", limits=(0, 1000))
    window_step: int = setting(1, "frames between windows; more is cheaper and less accurate", limits=(1, 7))
    image_rotation: int = setting(
        -1, "degrees clockwise that turn the image upright; -1 takes them from the mount", limits=(-1, 359)
    )
    mask: str = setting("", "image file, black where the camera sees the robot; small finds most bodies by itself")
    bit_depth: int = setting(16, "bits in use in 16-bit images", limits=(8, 16))
    identical_frames: str = setting(
        "auto",
        "what a run of identical frames means: a frozen driver, or a still camera in a noise-free simulator",
        choices=("auto", "frozen", "still"),
    )
    max_gap: float = setting(1.0, "seconds without a frame after which the window restarts", limits=(0.05, 3600))
