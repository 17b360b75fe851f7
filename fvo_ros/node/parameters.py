"""ROS parameters, derived from the settings' fields."""

from array import array
from dataclasses import Field, fields
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from fvo_ros.node.settings import NodeSettings

_OWNED_BY_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides.")


def _descriptor(field: Field) -> ParameterDescriptor:
    about, limits, choices = (field.metadata[key] for key in ("about", "limits", "choices"))
    descriptor = ParameterDescriptor(description=about, read_only=True)
    if choices:
        descriptor.additional_constraints = f"one of {', '.join(map(str, choices))}"
    elif limits and isinstance(field.default, float):
        descriptor.floating_point_range = [FloatingPointRange(from_value=float(limits[0]), to_value=float(limits[1]))]
    elif limits and isinstance(field.default, int):
        descriptor.integer_range = [IntegerRange(from_value=limits[0], to_value=limits[1], step=1)]
    return descriptor


def declare_settings(node: Node) -> NodeSettings:
    """The node must have declared its overrides automatically: only so does ROS show the names that are unknown."""
    overrides: dict[str, Any] = node.get_parameters_by_prefix("")
    given = {
        name: list(parameter.value) if isinstance(parameter.value, array) else parameter.value
        for name, parameter in overrides.items()
        if not name.startswith(_OWNED_BY_ROS)
    }
    settings = NodeSettings.from_mapping(given)
    for name in given:
        node.undeclare_parameter(name)
    declared: list = [(field.name, getattr(settings, field.name), _descriptor(field)) for field in fields(settings)]
    node.declare_parameters("", declared, ignore_override=True)
    # ROS passes over a parameter file that is for another node's name without a word, so show what took effect.
    changed = [f"{f.name}={value}" for f in fields(settings) if (value := getattr(settings, f.name)) != f.default]
    node.get_logger().info(f"parameters: {', '.join(changed) or 'all at their defaults'}")
    return settings
