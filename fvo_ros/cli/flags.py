"""Command-line flags from the fields of a group of settings."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from typing import Any

from fvo_ros.settings import Checked, T


def add_flags(parser: Any, group: type[Checked], only: Collection[str] = (), repeatable: Collection[str] = ()) -> None:
    """Add --field-name to a parser or argument group, for every field or `only` some. A flag left out is None."""
    for f in fields(group):
        if only and f.name not in only:
            continue
        about = f.metadata["about"] + (f" (default: {f.default})" if f.default else "")
        how: dict[str, Any]
        if isinstance(f.default, bool):
            how = {"action": argparse.BooleanOptionalAction}
        elif isinstance(f.default, tuple):
            how = {"type": float, "nargs": len(f.default), "metavar": "N"}
        elif f.metadata["choices"]:
            how = {"type": type(f.default), "choices": f.metadata["choices"]}
        else:
            word = f.name.split("_")[-1].upper()
            how = {"type": type(f.default), "metavar": word if isinstance(f.default, str) else "N"}
        if f.name in repeatable:
            how["action"] = "append"
            about += "; repeat the flag to compare several"
        parser.add_argument(f"--{f.name.replace('_', '-')}", help=about.replace("%", "%%"), **how)


def given(args: argparse.Namespace, group: type[Checked]) -> dict[str, Any]:
    """The group's flags that were typed."""
    return {f.name: value for f in fields(group) if (value := getattr(args, f.name, None)) is not None}


def from_flags(args: argparse.Namespace, group: type[T]) -> T:
    return group.from_mapping(given(args, group))
