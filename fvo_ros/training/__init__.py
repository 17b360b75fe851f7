"""Rendered scenes, losses and the trainer."""

from importlib.util import find_spec

from fvo_ros.errors import FvoError


def require(extra: str, *modules: str) -> None:
    """Rendering and training need packages that running does not."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise FvoError(
            f"{' and '.join(missing)} must be installed for this: in a clone of fvo_ros, pip install '.[{extra}]'"
        )
