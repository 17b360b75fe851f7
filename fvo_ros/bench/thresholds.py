"""Limits on figures, for use in CI."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fvo_ros.bench.figures import HEALTH, MOTION, POSITION
from fvo_ros.errors import SettingsError

if TYPE_CHECKING:
    from fvo_ros.bench.results import Result

_ACCURACY, _HEALTH = [figure.key for figure in (*POSITION, *MOTION)], [figure.key for figure in HEALTH]


class Threshold(NamedTuple):
    name: str  # a figure's key; one of accuracy may have live. or final. before it
    limit: float
    upper: bool

    @classmethod
    def parse(cls, text: str, upper: bool) -> "Threshold":
        name, _, limit = text.partition("=")
        if name not in _HEALTH and name.removeprefix("live.").removeprefix("final.") not in _ACCURACY:
            raise SettingsError(
                f"there is no figure {name!r}: give NAME=LIMIT, with one of {', '.join(_ACCURACY + _HEALTH)}"
            )
        try:
            return cls(name, float(limit), upper)
        except ValueError:
            raise SettingsError(f"the limit on {name} is a number, as in {name}=0.5, not {limit!r}") from None


def breaches(results: Sequence["Result"], thresholds: Sequence[Threshold]) -> Iterator[str]:
    """Signed figures count by their size. One that could not be measured fails."""
    for result in (result for result in results if result.ours and result.health):
        for name, limit, upper in thresholds:
            poses, _, key = name.rpartition(".")
            size = abs((result.health | result.accuracy.get(poses or "live", {})).get(key, math.nan))
            if not (size <= limit if upper else size >= limit):
                verdict = f"is {size:.4g}, {'over' if upper else 'under'} {limit:g}"
                yield f"{result.input}, {result.label}: {name} {'was not measured' if math.isnan(size) else verdict}"
