"""Metric visual odometry from one camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fvo_ros.camera import Camera
    from fvo_ros.errors import FvoError
    from fvo_ros.odometry.estimate import Estimate, State
    from fvo_ros.odometry.visual_odometry import VisualOdometry
    from fvo_ros.settings import Settings

__version__ = "0.1.0"
__all__ = ["Camera", "Estimate", "FvoError", "Settings", "State", "VisualOdometry"]

_HOMES = {
    "Camera": "camera",
    "Estimate": "odometry.estimate",
    "FvoError": "errors",
    "Settings": "settings",
    "State": "odometry.estimate",
    "VisualOdometry": "odometry.visual_odometry",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `fvo --help` loads no heavy library.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
