"""One input's plots. Curves are thinned as they are added, so a report's size does not depend on a bag's."""

import warnings
from collections import defaultdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from fvo_ros import metrics
from fvo_ros.bench.run import Run
from fvo_ros.bench.scores import Matched
from fvo_ros.geometry import inverse

_POINTS = 1500
_TRUTH = {"color": "0.72", "linewidth": 3.5, "zorder": 1}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # told apart by the colour-blind
_PANELS = {
    "path": ("Trajectory from above, unaligned", "ahead of the start (m)", "left of the start (m)"),
    "error": ("Position error, unaligned", "time (s)", "m"),
    "speed": ("Speed", "time (s)", "m/s"),
    "confidence": ("Confidence: stated error of the velocity", "time (s)", "m/s, 1 sigma"),
    "latency": ("Latency", "time (s)", "ms"),
}


def _thinned(values: np.ndarray, peaks: bool = False) -> np.ndarray:
    starts = np.unique(np.linspace(0, len(values) - 1, min(len(values), _POINTS)).astype(int))
    return np.maximum.reduceat(values, starts) if peaks else values[starts]


class Curves:
    def __init__(self, base_from_camera: np.ndarray) -> None:
        self.base_from_camera = base_from_camera
        self._lines: dict[str, dict[str, tuple[np.ndarray, np.ndarray, dict[str, Any]]]] = defaultdict(dict)
        self._colours: dict[str, str] = {}
        self._lost: list[np.ndarray] = []
        self._start: float | None = None
        self._origin: np.ndarray | None = None  # the first true pose, which every path is drawn from

    def _style(self, label: str, poses: str = "live") -> dict[str, Any]:
        colour = self._colours.setdefault(label, _COLOURS[len(self._colours) % len(_COLOURS)])
        return {"color": colour, "linewidth": 1.1, "linestyle": "--" if poses == "final" else "-"}

    def _over_time(self, panel: str, name: str, stamps: np.ndarray, values: np.ndarray, style: dict[str, Any]) -> None:
        if len(stamps):
            self._start = stamps[0] if self._start is None else self._start
            self._lines[panel][name] = _thinned(stamps) - self._start, _thinned(values, panel == "latency"), style

    def _path(self, name: str, poses: np.ndarray, origin: np.ndarray, style: dict[str, Any]) -> None:
        mount = self.base_from_camera
        base = mount @ inverse(origin) @ _thinned(poses) @ inverse(mount)
        self._lines["path"][name] = base[:, 0, 3], base[:, 1, 3], style

    def add_run(self, label: str, run: Run, scored: bool) -> None:
        records, style, name = np.asarray(run.records), self._style(label), f"{label}, live"
        stamps = records["stamp"]
        self._over_time("latency", name, stamps, records["latency"] * 1e3, style)
        self._over_time("speed", name, stamps[1:], np.linalg.norm(records["twist"][1:, :3], axis=1), style)
        variance = np.einsum("nii->n", records["twist_covariance"][1:, :3, :3])
        self._over_time("confidence", name, stamps[1:], np.sqrt(variance), style)
        self._lost.append(_thinned(stamps)[_thinned(run.lost, peaks=True)])
        if not scored:
            self._path(name, records["pose"], np.eye(4), style)

    def add_scored(self, label: str, poses: str, matched: Matched) -> None:
        name, style = label if poses == "file" else f"{label}, {poses}", self._style(label, poses)
        if self._origin is None:
            self._origin = matched.truth[0].copy()
            self._path("ground truth", matched.truth, matched.truth[0], _TRUTH)
            speeds = np.linalg.norm(metrics.twists(matched.stamps, matched.truth)[matched.steps, :3], axis=1)
            self._over_time("speed", "ground truth", matched.stamps[1:][matched.steps], speeds, _TRUTH)
        self._path(name, metrics.align(matched.estimate, matched.truth, "none")[0], self._origin, style)
        self._over_time(
            "error", name, matched.stamps, metrics.position_errors(matched.estimate, matched.truth, "none"), style
        )

    def save(self, target: Path | IO[bytes], form: str) -> None:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        # Names are text and not TeX, and the viewer's fonts draw them.
        look: Any = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9, "axes.titlesize": 10}
        with rc_context(look), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            figure, handles = Figure((12, 6.2), layout="constrained"), dict[str, Any]()
            rows: Any = [["path", panel] for panel in _PANELS if panel != "path" and panel in self._lines]
            for panel, axes in figure.subplot_mosaic(rows).items():
                title, across, up = _PANELS[panel]
                axes.set(title=title, xlabel=across if panel in rows[-1] else "", ylabel=up)
                axes.grid(alpha=0.25)
                axes.spines[["top", "right"]].set_visible(False)
                for name, (x, y, style) in self._lines[panel].items():
                    (handles[name],) = axes.plot(x, y, **style)
                if panel == "path":
                    axes.plot(0, 0, "o", color="0.2")
                    axes.set_aspect("equal", "datalim")
                    continue
                if panel == "confidence":
                    axes.set_yscale("log")
                    low, high = np.log10(axes.get_ylim())
                    axes.set_ylim(10 ** np.floor(low), 10 ** np.ceil(high))  # only whole decades are labelled
                    axes.yaxis.set_major_formatter("{x:g}")
                    axes.yaxis.set_minor_formatter("")
                else:
                    axes.set_ylim(bottom=0)
                if len(lost := np.concatenate([[], *self._lost])):
                    across_axes = axes.get_xaxis_transform()
                    handles["lost"] = axes.vlines(lost - self._start, 0, 1, "#f4c7c3", transform=across_axes, zorder=0)
            names = [f" {name}" for name in handles]  # a name that starts with _ would be left out
            figure.legend(handles.values(), names, loc="outside lower center", ncols=min(len(names), 5), frameon=False)
            figure.savefig(target, format=form, dpi=110, metadata={"Date": None} if form == "svg" else None)
