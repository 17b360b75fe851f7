"""fvo train as users run it, on runs of a few steps."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from support_models import calfvo_tensors, write_calfvo, write_dinov2
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fvo_ros.cli.main import main
from fvo_ros.io.bag_writer import write_sequence
from fvo_ros.io.options import ReadOptions
from fvo_ros.metrics import motions
from fvo_ros.model.files import find_model
from fvo_ros.model.spec import SPECS
from fvo_ros.settings import Settings
from fvo_ros.training.footage import Footage, Source, store
from fvo_ros.training.on_footage import SmallOnFootage
from fvo_ros.training.on_scenes import OnScenes
from fvo_ros.training.recipe import Recipe, bundled_recipes, read_recipe
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.sequence import Sequence
from fvo_ros.training.task import Flows
from fvo_ros.training.team import Team

SMALL = SPECS["small"]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
SCENES = ["--dim=32", "--depth=1", "--rendered=1", "--batch=2", "--replay=3", "--textures=4", "--warmup=1"]


@pytest.fixture(scope="module")
def drive():
    sequence = Sequence(seconds=4, fps=15, width=160, height=120, camera_height=0.1, speed=0.2)
    return sequence, list(zip(100 + sequence.stamps, sequence.images(), sequence.poses))


@pytest.fixture(scope="module")
def bag(drive, tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "drive.mcap"
    write_sequence(path, drive[1], drive[0].camera, drive[0].mount)
    return path


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    encoder = write_dinov2(tmp_path_factory.mktemp("encoder") / "model.safetensors")
    return ["--config=paper", f"--encoder={encoder}", "--dim=32", "--depth=2", "--heads=2", "--batch=2", "--warmup=1"]


def train(folder, *words):
    return main(["train", "-o", str(folder), *map(str, words)])


def weights(folder):
    return torch.cat([x.flatten() for x in find_model(str(folder / "model.safetensors")).load().state_dict().values()])


def logged(folder, name):
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars(name)
    return {event.step: event.value for event in events}


def footage_of(path, folder, held_out=0.2, **settings):
    source = Source.open(path, ReadOptions(), SMALL, held_out, None)
    store([source], SMALL, Settings(**settings), folder)
    return source, Footage(folder, SMALL, 6)


@pytest.mark.parametrize("given", [False, True])
def test_the_decoder_learns_with_the_body_masked_as_the_odometry_masks_it(drive, tmp_path, given):
    sequence, frames = drive
    mask = np.tile(np.arange(160) >= 40, (120, 1))
    cv2.imwrite(str(tmp_path / "mask.png"), 255 * mask.astype(np.uint8))
    frames = [(stamp, np.where(mask, image, frames[0][1][::-1]), pose) for stamp, image, pose in frames]
    write_sequence(tmp_path / "drive.mcap", frames, sequence.camera, sequence.mount)
    _, footage = footage_of(tmp_path / "drive.mcap", tmp_path, mask=tmp_path / "mask.png" if given else "")
    task = SmallOnFootage(find_model("small").load(), Recipe(batch=8), Team(), footage, tmp_path)
    seen, decode = [], task._decode
    task._decode = lambda *inputs: seen.append(inputs[1].weight) or decode(*inputs)
    task.figures(0)
    columns = seen[0].reshape(-1, 28, 28).sum(1)
    assert torch.minimum(columns[:, :7].sum(1), columns[:, -7:].sum(1)).max() < 0.02  # some are mirrored


def test_the_bundled_recipes_are_valid():
    assert list(bundled_recipes()) == ["finetune", "paper", "small"]
    assert [Recipe.from_mapping(read_recipe(name)).optimiser for name in bundled_recipes()] == [
        "adamw",
        "adamw",
        "muon",
    ]


def test_a_killed_run_resumes_exactly(tmp_path):
    def command(name):
        return [sys.executable, "-m", "fvo_ros.cli", "train", "-o", tmp_path / name, *SCENES, "--steps=6"]

    subprocess.run(command("whole"), check=True)
    with subprocess.Popen([*command("killed"), "--checkpoint-seconds=0"]) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert "resuming at step" in subprocess.run(command("killed"), check=True, capture_output=True, text=True).stderr
    assert torch.equal(weights(tmp_path / "killed"), weights(tmp_path / "whole"))


@pytest.mark.parametrize("case", ["small", "paper", "uncached", "bfloat16", "float16"])
def test_a_paused_run_on_recordings_resumes_exactly(case, bag, paper, tmp_path, capsys):
    words = [bag, "--steps=2", *(["--from=small"] if case == "small" else paper), "--batch=1"]
    words += [f"--precision={case}"] * ("16" in case)
    assert train(tmp_path / "whole", *words) == 0
    words += ["--cache-gb=0"] * (case == "uncached")
    assert train(tmp_path / "parts", *words, "--minutes=0") == 0
    assert "paused at step 1" in capsys.readouterr().out and not (tmp_path / "parts/model.safetensors").exists()
    assert train(tmp_path / "parts", *words) == 0
    assert torch.equal(weights(tmp_path / "parts"), weights(tmp_path / "whole"))
    assert not list((tmp_path / "parts").glob("cache*"))


def test_two_processes_share_one_run(bag, paper, tmp_path, capsys):
    words = [str(bag), *paper, "--steps=3"]

    def torchrun(name, *more):
        command = [*TORCHRUN, "-m", "fvo_ros.cli", "train", "-o", tmp_path / name, *words, *more]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert torchrun("whole").count("wrote") == 1
    assert torchrun("parts", "--minutes=0").count("paused") == 1
    assert train(tmp_path / "parts", *words) == 1 and "'processes'" in capsys.readouterr().err
    torchrun("parts")
    assert torch.equal(weights(tmp_path / "parts"), weights(tmp_path / "whole"))
    # Alone, the first process draws the same windows, so any difference is what the second one added.
    train(tmp_path / "alone", *words)
    assert (weights(tmp_path / "alone") - weights(tmp_path / "whole")).abs().max() > 1e-5


def test_a_team_leaves_no_thread_behind_to_abort_its_exit(tmp_path):
    (tmp_path / "team.py").write_text(
        "import os, pathlib, torch\n"
        "from fvo_ros.training.team import Team\n"
        "with Team():\n"
        "    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()\n"
        "threads = [name.read_text() for name in pathlib.Path('/proc/self/task').glob('*/comm')]\n"
        "pathlib.Path(__file__).with_name(os.environ['RANK']).write_text(''.join(threads))\n"
    )
    subprocess.run([*TORCHRUN, tmp_path / "team.py"], check=True)
    for rank in "01":
        threads = (tmp_path / rank).read_text()
        assert "python" in threads and "gloo" not in threads


def test_fine_tuning_mends_the_scale_of_a_low_camera(bag, tmp_path, capsys):
    words = ["--from=small", bag, "--camera-height=0", "--steps=30", "--batch=2", "--warmup=5", "--max-stride=2"]
    assert train(tmp_path, *words) == 0
    lines = capsys.readouterr().out.splitlines()
    before, after = (float(line.split()[1]) for line in lines[2:4])
    assert after < before / 2 and lines[4].startswith("better")
    assert list(logged(tmp_path, "log_depth")) == [10, 20, 30]
    tuned, bundled = (find_model(name).load().encoder for name in (str(tmp_path / "model.safetensors"), "small"))
    assert all(map(torch.equal, tuned.parameters(), bundled.parameters()))


def test_it_says_when_the_result_is_no_better(bag, tmp_path, capsys):
    assert train(tmp_path, "--from=small", bag, "--steps=1", "--batch=1", "--learning-rate=1e-9") == 0
    assert capsys.readouterr().out.endswith("no better: keep using small\n")


def test_paper_learns_and_keeps_the_statistics_of_its_data(drive, bag, paper, tmp_path):
    assert train(tmp_path, bag, *paper, "--steps=30", "--learning-rate=0.003") == 0
    assert logged(tmp_path, "loss")[30] < logged(tmp_path, "loss")[10] - 1
    mean = find_model(str(tmp_path / "model.safetensors")).load().translation_mean
    assert mean.numpy() == pytest.approx(motions(drive[0].poses)[:, :3, 3].mean(0), abs=1e-3)


def test_a_released_checkpoint_can_be_fine_tuned(bag, tmp_path):
    start = write_calfvo(tmp_path / "start.pth", calfvo_tensors())
    assert train(tmp_path / "run", f"--from={start.path}", bag, "--steps=2", "--batch=1") == 0
    before, after = start.load(), find_model(str(tmp_path / "run/model.safetensors")).load()
    assert not torch.equal(before.head.weight, after.head.weight)
    assert torch.equal(before.translation_std, after.translation_std)


def test_the_bundled_model_fits_the_rendered_windows_and_their_labels():
    """It was trained on scenes like these, so a wrong sign, unit or mirror in any label would show."""
    task = OnScenes(find_model("small").load(), Recipe(rendered=12, batch=48, replay=12, textures=48), Team())
    with torch.no_grad():
        (figures,) = map(task.figures, task.loaded(range(1)))
    assert figures["rotation_degrees"] < 0.15 and figures["log_depth"] < 0.35 and figures["flow_pixels"] < 1.5


def test_worlds_made_by_worker_processes_give_the_same_loss():
    task = OnScenes(find_model("small").load(), Recipe(rendered=1, batch=1, replay=1, textures=4), Team())
    (here,) = map(task.figures, task.loaded(range(3, 4)))
    task.workers = 1
    (there,) = map(task.figures, task.loaded(range(3, 4)))
    assert here == there


def test_mirroring_twice_changes_nothing():
    random = torch.Generator().manual_seed(0)
    flows = Flows(*(torch.randn(2, 7, *shape, generator=random) for shape in [(5, 28, 28), (4, 4), (7,)]))
    once = flows.mirrored(torch.tensor([True, False]))
    for old, new, back in zip(flows, once, once.mirrored(torch.tensor([True, False]))):
        assert torch.equal(old[1], new[1]) and not torch.equal(old[0], new[0]) and torch.allclose(old, back, atol=1e-4)


def test_windows_avoid_gaps_and_the_held_out_part(drive, tmp_path):
    sequence, shots = drive
    parked = [(shots[-1][0] + (i + 1) / 15, *shots[-1][1:]) for i in range(60)]
    write_sequence(tmp_path / "bag", shots[:10] + shots[16:] + parked, sequence.camera, sequence.mount)
    source, footage = footage_of(tmp_path / "bag", tmp_path / "cache", held_out=0.1)
    assert source.split == pytest.approx(103.6, abs=0.15)  # a tenth of the distance, however long it then stands
    windows = footage.draw(Dice(0), 2000)
    stamps = footage.frames["stamp"][windows]
    assert stamps.max() < source.split and set(np.diff(windows).flat) == {1, 2, 3, 4, 5}
    assert np.diff(stamps) == pytest.approx(np.diff(windows) / 15)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_camera_gives_the_upright_ones_windows(degrees, drive, bag, tmp_path):
    (sequence, shots), camera, quarters = drive, drive[0].camera, degrees // 90
    if quarters % 2:
        camera = replace(camera, width=camera.height, height=camera.width, cx=camera.cy, cy=camera.cx)
    # A camera rolled clockwise by a quarter has its x along the old y, and sees the world turned anticlockwise.
    roll = np.linalg.matrix_power(np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]), quarters)
    turned = [(stamp, np.rot90(image, quarters).copy(), pose @ roll) for stamp, image, pose in shots]
    write_sequence(tmp_path / "bag", turned, camera, sequence.mount @ roll)
    upright, other = footage_of(bag, tmp_path / "a")[1], footage_of(tmp_path / "bag", tmp_path / "b")[1]
    assert np.abs(other.images.astype(int) - upright.images).mean() < 1
    for name in ("pose", "camera"):
        assert other.frames[name] == pytest.approx(upright.frames[name], abs=1e-4)


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("stpes: 5", "did you mean steps"),
        ("steps: many", "steps takes a whole number"),
        ("steps: 1\nsteps: 2", "duplicate key"),
        ("- steps", "is not a recipe"),
        ("format: 2", "format 2"),
        ("architecture: paper", "name recordings"),
        ("learning_rate: 0", "nothing to train"),
        ("rendered: 9\nreplay: 4", "must hold"),
    ],
)
def test_a_bad_recipe_gets_one_line(recipe, words, tmp_path, capsys):
    (tmp_path / "recipe.yaml").write_text(recipe)
    assert train(tmp_path / "run", "--config", tmp_path / "recipe.yaml") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not (tmp_path / "run").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_as_people_write_it(encoding, tmp_path):
    (tmp_path / "recipe.yaml").write_bytes("learning_rate: 3e-4 # µ\r\nsteps: 2e4\r\n".encode(encoding))
    assert Recipe.from_mapping(read_recipe(str(tmp_path / "recipe.yaml"))) == Recipe(learning_rate=3e-4, steps=20_000)


def test_unusable_recordings_get_one_line(drive, bag, tmp_path, capsys):
    sequence, shots = drive
    write_sequence(tmp_path / "still", [(stamp, *shots[0][1:]) for stamp, *_ in shots], sequence.camera)
    np.savetxt(tmp_path / "elsewhen.txt", [[stamp, stamp, 0, 0, 0, 0, 0, 1] for stamp in range(9)])
    for words, expected in [
        ([bag], "add --from small"),
        (["--from=small", tmp_path / "still"], "record a drive"),
        (["--from=small", bag, "--ground-truth", tmp_path / "elsewhen.txt"], "same clock"),
        (["--from=small", bag, "--held-out=0.9"], "record for longer"),
    ]:
        assert train(tmp_path / "run", *words) == 1
        assert expected in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "run").exists()


def test_a_folder_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "model.safetensors").write_text("mine")
    assert train(tmp_path, *SCENES) == 1 and "holds other files" in capsys.readouterr().err
    assert (tmp_path / "model.safetensors").read_text() == "mine"

    run = tmp_path / "run"
    assert train(run, *SCENES, "--minutes=0") == 0
    assert train(run, *SCENES, "--seed=1") == 1 and "differs in 'seed'" in capsys.readouterr().err
    assert json.loads((run / "training.json").read_text())["seed"] == 0
    (run / "checkpoint.pt").write_bytes((run / "checkpoint.pt").read_bytes()[:5000])
    assert train(run, *SCENES) == 1 and "is corrupt" in capsys.readouterr().err


def test_a_mistake_before_the_first_step_leaves_the_folder_usable(bag, paper, tmp_path, capsys):
    assert train(tmp_path, bag, *paper, "--mask=missing.png") == 1 and "missing.png" in capsys.readouterr().err
    assert train(tmp_path, bag, *paper, "--minutes=0") == 0


@pytest.mark.gpu
def test_the_small_recipe_learns_on_a_gpu(tmp_path):
    assert train(tmp_path, "--steps=300") == 0
    flow = logged(tmp_path, "flow_pixels")
    assert flow[300] < 0.7 * flow[10]
