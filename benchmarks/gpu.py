"""Times each model on each GPU engine, live and in batched replay, beside plain PyTorch in the same run.

    python benchmarks/gpu.py                       # small and a full-size stand-in, on every GPU engine
    python benchmarks/gpu.py --model calfvo-croco  # any model by name or path
    python benchmarks/gpu.py --tiny --frames 16    # seconds on a CPU, to try the script

Every row is a new process that starts from the cache, as a robot does. Frames are decoded and resized beforehand.
"""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from fvo_ros import VisualOdometry
from fvo_ros.camera import Camera
from fvo_ros.engine import hardware
from fvo_ros.engine.choose import compile_model, replay_batch
from fvo_ros.engine.trials import trial_clips
from fvo_ros.errors import FvoError
from fvo_ros.model.files import find_model, save_model
from fvo_ros.model.graphs import graph
from fvo_ros.model.spec import FRAMES, SIZE
from fvo_ros.model.vit.calfvo import CalfVO
from fvo_ros.settings import Settings

GPU = not hardware.why_no_gpu()


def stand_in(folder: Path, tiny: bool) -> str:
    """Random weights in the shapes of calfvo-croco. Speed does not depend on their values."""
    torch.manual_seed(0)
    dim, depth = (64, 2) if tiny else (1024, 24)
    network = CalfVO({"kind": "croco", "dim": dim, "depth": depth, "hidden": 4 * dim}, depth // 2)
    network.head.bias.data.view(-1, 14)[:, [0, 4, 8]] += 4  # near a rotation, so that the pose check means something
    network.set_translation_statistics((0, 0, 0.01), (0.2, 0.1, 0.2))
    save_model(network, folder / "stand-in.safetensors", "random, for timing")
    return str(folder / "stand-in.safetensors")


def milliseconds(step, count: int) -> np.ndarray:
    times = []
    for _ in range(count + max(count // 10, 1)):
        start = time.perf_counter()
        step()
        if GPU:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * np.array(times[-count:])


def gigabytes_in_use() -> float:
    """By every program on the card, so leave it idle. TensorRT allocates outside PyTorch's count."""
    free, total = torch.cuda.mem_get_info() if GPU else (np.nan, np.nan)
    return (total - free) / 1e9


def odometry_and_frames(settings: Settings, replay: bool):
    odometry = VisualOdometry(Camera.from_field_of_view(SIZE, SIZE, 60), settings, replay=replay)
    pan = [odometry.prepare(image.squeeze()) for image in trial_clips(find_model(settings.model).spec)[0]]
    return odometry, zip(itertools.cycle(pan + pan[-2:0:-1]), itertools.count(1, 1 / 30))


@torch.no_grad()
def baseline(name: str, count: int) -> float:
    """Eager PyTorch with TF32. A model of single frames encodes all eight for each window, as its authors do."""
    torch.set_float32_matmul_precision("high")
    model, device = find_model(name), "cuda" if GPU else "cpu"
    network = model.load().to(device)
    inputs = [x.to(device) for x in graph(network, "encode", 1 if model.spec.matches else FRAMES)[1]]

    def step() -> None:
        slots = network.encode(*inputs)[1]
        network.decode(slots.expand(model.spec.slots, -1, -1)[None]).rotation.cpu()

    return float(np.median(milliseconds(step, count)))


def build(settings: Settings) -> dict:
    model = find_model(settings.model)
    batch = replay_batch(model, settings)
    compile_model(model, settings, batch)
    compiled = compile_model(model, settings)
    graphs = {"encode": compiled.encode, "decode": compiled.decode}
    times = {name: np.median(milliseconds(one.run, 50 if GPU else 1)) for name, one in graphs.items()}
    return {"engine": compiled.description, "agreement": compiled.agreement, "batch": batch, **times}


def live(settings: Settings, count: int) -> dict:
    context, start = gigabytes_in_use(), time.perf_counter()
    odometry, frames = odometry_and_frames(settings, replay=False)
    started = time.perf_counter() - start
    times = milliseconds(lambda: odometry.track(*next(frames)), count)
    used = gigabytes_in_use()
    return {"live": np.median(times), "p99": np.percentile(times, 99), "start": started, "GB": used, "context": context}


def replay(settings: Settings, count: int) -> dict:
    odometry, frames = odometry_and_frames(settings, replay=True)
    return {"replay": milliseconds(lambda: list(odometry.track_many(itertools.islice(frames, count))), 1)[0] / count}


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def report(name: str, engines: list[str], count: int) -> None:
    plain = apart(baseline, name, max(count // 10, 1))
    print(f"\n{Path(name).stem}: eager PyTorch takes {plain:.2f} ms a frame", flush=True)
    for engine in engines:
        settings = Settings(model=name, engine=engine)
        try:
            row = apart(build, settings) | apart(live, settings, count) | apart(replay, settings, count)
        except FvoError as error:
            print(f"  {engine}: {error}")
            continue
        memory = f"{row['GB']:.2f} GB, of which {row['context']:.2f} GB is CUDA's own" if GPU else "not measured"
        print(
            f"  {row['engine']}\n"
            f"    poses    {row['agreement']}\n"
            f"    graphs   {row['encode']:.2f} ms to encode, {row['decode']:.2f} ms to decode\n"
            f"    live     {row['live']:.2f} ms a frame ({plain / row['live']:.1f}x eager), p99 {row['p99']:.2f} ms\n"
            f"    replay   {row['replay']:.2f} ms a frame ({1000 / row['replay']:.0f} a second), batch {row['batch']}\n"
            f"    memory   {memory}\n"
            f"    start    {row['start']:.1f} s from the cache, after importing PyTorch",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", action="append", help="default: small, and stand-in (calfvo-croco's shapes)")
    parser.add_argument("--engine", action="append", help="default: torch and tensorrt")
    parser.add_argument("--frames", type=int, default=400)
    parser.add_argument("--tiny", action="store_true", help="shrink the stand-in")
    args = parser.parse_args()
    print(f"PyTorch {torch.__version__}; {hardware.tensorrt_packages() or 'no TensorRT'}; GPU: {GPU}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.model or ["small", "stand-in"]:
            path = stand_in(Path(folder), args.tiny) if name == "stand-in" else name
            report(path, args.engine or ["torch", "tensorrt"], args.frames)


if __name__ == "__main__":
    main()
