"""One training run, from what it is asked to a model file in its folder."""

import fcntl
import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import torch

from fvo_ros import __version__
from fvo_ros.errors import OutputError, SettingsError
from fvo_ros.io.options import ReadOptions
from fvo_ros.model.files import find_model, save_model
from fvo_ros.model.small.network import Small
from fvo_ros.model.spec import SPECS, Spec
from fvo_ros.model.vit.paper import Paper
from fvo_ros.model.vit.pretrained import load_encoder
from fvo_ros.settings import Settings
from fvo_ros.training.footage import Footage, Source, store
from fvo_ros.training.on_footage import SmallOnFootage, VitOnFootage
from fvo_ros.training.on_scenes import OnScenes
from fvo_ros.training.paper_start import finish_paper, start_paper
from fvo_ros.training.recipe import FORMAT, PREPARING, Recipe
from fvo_ros.training.scoring import Score, score
from fvo_ros.training.task import Task
from fvo_ros.training.team import Team
from fvo_ros.training.trainer import CHECKPOINT, Trainer

_MODEL = "model.safetensors"


@dataclass(frozen=True)
class Plan:
    """All that decides a run's result."""

    recipe: Recipe
    start: str = ""  # the model to continue from
    recordings: tuple[Path, ...] = ()  # without any, small learns on rendered scenes
    options: ReadOptions = field(default_factory=ReadOptions)
    settings: Settings = field(default_factory=Settings)  # for how images are prepared
    height: float | None = None  # of the camera; None takes each recording's own

    def spec(self) -> Spec:
        spec = find_model(self.start).spec if self.start else SPECS[self.recipe.architecture]
        if not spec.matches and not self.recordings:
            raise SettingsError("only small learns on rendered scenes: name recordings, such as fvo render writes")
        if spec.matches and self.recordings and not self.start:
            raise SettingsError(
                "a new small needs the flow of rendered scenes: to learn on recordings, add --from small"
            )
        if not (spec.matches or self.start or self.recipe.encoder):
            raise SettingsError("a new paper model needs a pretrained encoder: give --encoder facebook/dinov2-small")
        if not (self.recipe.learning_rate or (self.recipe.encoder_learning_rate and not self.recordings)):
            raise SettingsError("with a learning_rate of 0 there is nothing to train")
        return spec

    def entries(self, team: Team) -> dict[str, Any]:
        """As JSON values. A model goes by its content, so that a changed file is noticed."""
        start = self.start and hashlib.sha256(find_model(self.start).path.read_bytes()).hexdigest()
        reading = {name: getattr(self.settings, name) for name in PREPARING}
        inputs = {"recordings": [str(path.resolve()) for path in self.recordings], "camera_height": self.height}
        run = {"format": FORMAT, "from": start, "processes": team.size}
        return run | asdict(self.recipe) | inputs | asdict(self.options) | reading

    def origin(self) -> str:
        data = f"{len(self.recordings)} recordings" if self.recordings else "rendered scenes"
        start = Path(self.start).name or (Path(self.recipe.encoder).name if self.recordings else "scratch")
        return f"fvo train {__version__}: {self.recipe.steps} steps on {data}, from {start}, seed {self.recipe.seed}"


class Outcome(NamedTuple):
    step: int
    model: Path | None = None  # None until the last step is done
    before: Score | None = None  # of the starting model, on the held-out parts
    after: Score | None = None


@contextmanager
def _claimed(folder: Path, entries: dict[str, Any]) -> Iterator[None]:
    """A folder that is not in use, and holds nothing, this same run, or one that failed before its first checkpoint."""
    path = folder / "training.json"
    if not path.is_file() and folder.exists() and any(folder.iterdir()):
        raise OutputError(f"{folder} holds other files: give a new folder with -o")
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OutputError(f"another fvo train is using {folder}") from None
        try:
            saved = dict(json.loads(path.read_text()))
        except (ValueError, TypeError):
            saved = {}
        if different := next((name for name, value in entries.items() if saved.get(name) != value), None):
            if (folder / CHECKPOINT).exists() or (folder / _MODEL).exists():
                raise OutputError(f"{folder} holds a run that differs in '{different}': give a new folder with -o")
            for stale in folder.glob("cache-*"):
                shutil.rmtree(stale)
            path.write_text(json.dumps(entries, indent=1) + "\n")
        yield


def _network(plan: Plan) -> Any:
    recipe = plan.recipe
    torch.manual_seed(recipe.seed)
    if plan.start:
        return find_model(plan.start).load()
    if recipe.architecture == "small":
        return Small(recipe.dim, recipe.depth)
    return Paper.on(load_encoder(recipe.encoder), recipe.dim, recipe.depth, recipe.heads)


def _task(plan: Plan, network: Any, sources: list[Source], team: Team, cache: Path) -> Task:
    if not sources:
        return OnScenes(network, plan.recipe, team)
    spec = SPECS[network.architecture]
    if team.local_rank == 0:
        store(sources, spec, replace(plan.settings, model=plan.start), cache)
    team.wait()
    footage = Footage(cache, spec, plan.recipe.max_stride)
    if spec.matches:
        return SmallOnFootage(network, plan.recipe, team, footage, cache)
    task = VitOnFootage(network, plan.recipe, team, footage, cache)
    if not plan.start:
        start_paper(network, *task.sample())
    return task


def train(
    plan: Plan, folder: Path, seconds: float = float("inf"), checkpoint_seconds: float = 60, stop: Event | None = None
) -> Outcome | None:
    """Start the run, or resume it. After `seconds` or `stop` it pauses. Only the leading process gets an outcome."""
    spec, model = plan.spec(), folder / _MODEL
    sources = [Source.open(path, plan.options, spec, plan.recipe.held_out, plan.height) for path in plan.recordings]
    network = _network(plan)
    with Team() as team, _claimed(folder, plan.entries(team)) if team.leads else nullcontext():
        if not team.from_leader(model.is_file()):
            cache = folder / f"cache-{team.machine}"
            trainer = Trainer(_task(plan, network, sources, team, cache), folder)
            trainer.resume()
            if not trainer.run(seconds, checkpoint_seconds, stop or Event()):
                return Outcome(trainer.step) if team.leads else None
            if team.leads:
                finish_paper(network)
                save_model(network, model, plan.origin())
            team.wait()
            if team.local_rank == 0:
                shutil.rmtree(cache, ignore_errors=True)
        if not team.leads:
            return None
    before = score(plan.start, sources, plan.settings) if sources and plan.start else None
    return Outcome(plan.recipe.steps, model, before, score(str(model), sources, plan.settings) if sources else None)
