"""Settings from a file: one that a run saved, one written by hand, or the node's parameters."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from fvo_ros.errors import SettingsError
from fvo_ros.io.calibration import read_yaml
from fvo_ros.io.options import FORMAT, ReadOptions
from fvo_ros.node.settings import NodeSettings
from fvo_ros.settings import Settings


def _typed(value: Any, default: Any) -> Any:
    """YAML would read 1e-1 as text and a model called 2024 as a number, so the setting's own type decides."""
    try:
        return type(default)(value) if isinstance(value, str) else value
    except ValueError:
        return value  # for the settings' own check to name


def read_settings(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The odometry's settings and the reader's options that the file gives."""
    entries = read_yaml(path)
    nodes = {name: node for name, node in entries.items() if isinstance(node, dict) and "ros__parameters" in node}
    if nodes:
        ours = [
            node["ros__parameters"] or {} for name, node in nodes.items() if name.split("/")[-1] in ("fvo", "*", "**")
        ]
        if not ours:
            raise SettingsError(f"{path} has no parameters for a node named fvo")
        entries = {name: value for parameters in ours for name, value in parameters.items()}
        if wheels := entries.get("wheel_odom_topic"):
            entries["wheel_topic"] = wheels
    if entries.pop("format", str(FORMAT)) != str(FORMAT):
        raise SettingsError(f"{path} is in another format than {FORMAT}: update fvo_ros to read it")
    defaults, reading = asdict(Settings()) | asdict(ReadOptions()), asdict(ReadOptions())
    ros_only = {"use_sim_time", *(f.name for f in fields(NodeSettings))} - set(defaults)
    values = {name: _typed(value, defaults.get(name, "")) for name, value in entries.items() if name not in ros_only}
    options = {name: values.pop(name) for name in reading if name in values}
    try:
        Settings.from_mapping(values), ReadOptions.from_mapping(options)
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from None
    return values, options
