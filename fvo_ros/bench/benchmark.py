"""Runs every variant on every input, scores them, and saves the results. A fault costs only its own result."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event

import numpy as np

from fvo_ros.bench.outputs import RUN_FILES, output_folder, save_run, write_json, write_trajectory
from fvo_ros.bench.plots import Curves
from fvo_ros.bench.report import write_report
from fvo_ros.bench.results import Result, geometric_means
from fvo_ros.bench.run import Run
from fvo_ros.bench.scores import Matched, accuracy
from fvo_ros.errors import FvoError, InputError
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.recording import Recording, recording_name
from fvo_ros.io.sources import open_recording
from fvo_ros.io.trajectories import Trajectory
from fvo_ros.settings import Settings

log = logging.getLogger(__name__)

_REFERENCE = ("reference.txt", "reference.kitti")
_WRONG_AXES = (
    "the path has the true shape, but the camera faces another way along it: "
    "the poses probably describe different frames, so check --ground-truth-frame"
)


def distinct(names: Sequence[str]) -> list[str]:
    """Numbered where they repeat."""
    taken: list[str] = []
    for name in names:
        taken.append(
            next(new for n in range(1, len(names) + 1) if (new := f"{name}-{n}".removesuffix("-1")) not in taken)
        )
    return taken


@dataclass
class Benchmark:
    inputs: Sequence[Path]
    variants: Mapping[str, Settings]  # by label
    runner: Callable[[Recording, Settings, Event], Run]
    options: ReadOptions = field(default_factory=ReadOptions)
    others: Mapping[str, str] = field(default_factory=dict)  # other systems' files by label; {input} is filled in
    others_frame: str = ""
    results: list[Result] = field(default_factory=list, init=False)
    curves: dict[str, Curves] = field(default_factory=dict, init=False)  # by input

    def __post_init__(self) -> None:
        self._names = distinct([recording_name(path) for path in self.inputs])

    def _subfolder(self, name: str, label: str) -> Path:
        return Path(name, re.sub(r"[^\w.-]+", "-", label)) if len(self.variants) > 1 else Path(name)

    def claim(self, given: Path | None, overwrite: bool) -> Path:
        folders = [self._subfolder(name, label) for name in self._names for label in self.variants]
        files = [folder / file for folder in folders for file in (*RUN_FILES, *_REFERENCE)]
        return output_folder(given, ["results.json", "report.html", *files], overwrite)

    def run(self, folder: Path, stop: Event) -> None:
        for path, name in zip(self.inputs, self._names):
            if stop.is_set():
                break
            if len(self.inputs) > 1:
                log.info("%s:", name)
            try:
                recording = open_recording(path, self.options)
                truth = recording.ground_truth()
            except (FvoError, OSError) as error:
                self.results += [Result(name, label, str(path), fault=str(error)) for label in self.variants]
                continue
            if truth is None:
                log.info("%s has no ground truth, so only speed and health are reported", name)
            for label, settings in self.variants.items():
                if not stop.is_set():
                    self._attempt(Result(name, label, str(path)), self._ours, recording, truth, settings, folder, stop)
            for label, pattern in self.others.items():
                file = Path(pattern.replace("{input}", name)).expanduser()
                self._attempt(Result(name, label, str(file), ours=False), self._other, recording, truth, file)
        if any(result.health or result.accuracy for result in self.results):
            content = {
                "results": [vars(r) for r in self.results],
                "geometric_means": [*map(vars, geometric_means(self.results))],
            }
            folder.mkdir(parents=True, exist_ok=True)
            write_json(folder / "results.json", content)
            write_report(folder / "report.html", self.results, self.curves)

    def _attempt(self, result: Result, work: Callable[..., None], *arguments: object) -> None:
        self.results.append(result)
        try:
            work(result, *arguments)
        except (FvoError, OSError) as error:
            result.fault = result.fault or str(error)

    def _curves(self, result: Result, recording: Recording) -> Curves:
        return self.curves.setdefault(result.input, Curves(recording.rigid_base()[1].base_from_camera))

    def _score(
        self, result: Result, poses: str, recording: Recording, matched: Matched, twists: np.ndarray | None = None
    ) -> None:
        curves = self._curves(result, recording)
        result.accuracy[poses] = accuracy(matched, curves.base_from_camera[2, :3], twists)
        curves.add_scored(result.label, poses, matched)
        warnings = [_WRONG_AXES] if matched.axes_differ() else []
        if matched.found.mean() < 0.9:
            warnings.append(f"the ground truth covers only {matched.found.mean():.0%} of the poses")
        for warning in warnings:
            if warning not in result.warnings:
                result.warnings.append(warning)
                log.warning("%s", warning)

    def _ours(
        self,
        result: Result,
        recording: Recording,
        truth: Trajectory | None,
        settings: Settings,
        folder: Path,
        stop: Event,
    ) -> None:
        run, folder = self.runner(recording, settings, stop), folder / self._subfolder(result.input, result.label)
        result.describe(run, recording)
        self._curves(result, recording).add_run(result.label, run, scored=truth is not None)
        try:
            if truth is not None:
                matched = Matched.of(run.live, truth)
                self._score(result, "live", recording, matched, np.asarray(run.records["twist"]))
                if run.final:
                    self._score(result, "final", recording, Matched.of(run.final, truth))
                factor = matched.scale_factor(run.lost)
                if factor and run.scale_source != "wheel odometry":  # which the setting does not act on
                    result.fitted_scale = factor * (settings.scale or 1)
        finally:
            save_run(folder, run, recording, vars(result))
        if truth is not None:
            write_trajectory(folder / "reference", Trajectory(matched.stamps, matched.truth))

    def _other(self, result: Result, recording: Recording, truth: Trajectory | None, file: Path) -> None:
        if truth is None:
            raise InputError(f"{file} cannot be compared without ground truth")
        self._score(result, "file", recording, Matched.of(recording.read_poses(file, self.others_frame), truth))
