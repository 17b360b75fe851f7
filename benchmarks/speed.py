"""Times the Python API, the commands, start-up and the fuser. benchmarks/node.py does the same for the node.

python benchmarks/speed.py RECORDING [--only PART...] [--baseline GRAPH.onnx] [--model NAME]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import psutil

from fvo_ros import Settings, VisualOdometry
from fvo_ros.geometry import so3_exp
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.trajectory import Trajectory

FIRST_POSE = """
import numpy, psutil, sys
from fvo_ros import VisualOdometry
odometry, image = VisualOdometry(model=sys.argv[1]), numpy.random.default_rng(0).integers(0, 256, (480, 648), "uint8")
odometry.track(image[:, :640], 0), odometry.track(image[:, 8:], 0.03)
print(f"{psutil.Process().memory_info().rss / 1e6:.0f} MB")
"""


def timed(call, *args):
    start = time.perf_counter()
    call(*args)
    return (time.perf_counter() - start) * 1e3


def plain_graph(path, threads):
    """A call of any ONNX graph with default settings, on the inputs saved beside it as GRAPH.npz."""
    import onnxruntime

    options, inputs = onnxruntime.SessionOptions(), dict(np.load(path.with_suffix(".npz")))
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda: session.run(None, inputs)


def timed_runs(odometry):
    """A list that gains the milliseconds of each run of the model's graphs."""
    times, model = [], odometry._model
    graphs = {
        name: replace(graph, run=lambda run=graph.run: times.append(timed(run)))
        for name, graph in (("encode", model.encode), ("decode", model.decode))
    }
    odometry._model = replace(model, **graphs)
    odometry.reset()
    return times


def engines(recording, args):
    """A frame's cost, on decoded images. The baseline takes turns with it, so that both meet the same machine."""
    frames = [(image, stamp) for stamp, image in islice(recording.frames(grey=True), 600)]
    cases = [("onnxruntime", precision, threads) for precision in ("auto", "float32") for threads in (1, 2)]
    for engine, precision, threads in *cases, ("torch", "float32", 2):
        settings = Settings(model=args.model, engine=engine, precision=precision, threads=threads)
        live, replay = (VisualOdometry(recording.camera, settings, replay=ahead) for ahead in (False, True))
        live.set_mount(recording.height), replay.set_mount(recording.height)
        runs, baseline = timed_runs(live), args.baseline and engine == "onnxruntime"
        baseline, ours, replayed, theirs = baseline and plain_graph(args.baseline, threads), [], 0.0, []
        for start in range(0, len(frames), 50):
            part = frames[start : start + 50]
            ours += [(timed(live.track, *frame), timed(live.catch_up)) for frame in part]
            replayed += timed(list, replay.track_many(part))
            if baseline:
                theirs += [timed(baseline) for _ in range(15)][3:]
                time.sleep(0.3)  # its threads spin on for a while
        print(f"{live._model.engine}, {threads} threads" + (f": baseline {np.mean(theirs):.1f} ms" if theirs else ""))
        tracked = [track for track, _ in ours]
        for name, times in ("networks", runs), ("whole", ours), ("replay", replayed), ("track", tracked):
            mean = np.sum(times) / len(frames)
            print(f"  {name} {mean:.1f} ms" + (f" ({np.mean(theirs) / mean:.2f}x)" if theirs else ""))
        print("  track: median {:.1f}, p99 {:.1f} ms".format(*np.percentile(tracked, [50, 99])), flush=True)


def images(recording, args):
    """The part of `track` that depends on the image's size."""
    odometry, picture = VisualOdometry(model=args.model), next(recording.frames()).image
    for size in (320, 240), (640, 480), (1280, 720), (1920, 1080), (3840, 2160):
        colour = cv2.resize(np.atleast_3d(picture)[..., [0, -1, 0]], size)
        times = []
        for image, lens in (colour[..., 0].copy(), ()), (colour, ()), (colour, (-0.2, 0.05, 0, 0)):
            odometry.set_camera(replace(recording.camera.resized(*size), distortion=lens))
            times.append(np.median([timed(odometry.prepare, image) for _ in range(30)]))
        print("prepare, {}x{}: grey {:.2f}, RGB {:.2f}, RGB and undistorted {:.2f} ms".format(*size, *times))


def commands(recording, args):
    fvo = sys.executable, "-m", "fvo_ros.cli"
    with tempfile.TemporaryDirectory() as folder:
        lines = {
            "fvo --help": (*fvo, "--help"),
            "Python, to the first pose": (sys.executable, "-c", FIRST_POSE, args.model),
            "fvo run": (*fvo, "run", args.recording, "--model", args.model, "-o", f"{folder}/run"),
            "fvo bench": (*fvo, "bench", args.recording, "--model", args.model, "-o", f"{folder}/bench"),
        }
        for name, line in lines.items():
            start = time.perf_counter()
            said = subprocess.run(line, check=True, capture_output=True, text=True).stdout
            size = said.strip() if "-c" in line else "" if "--help" in line else f"{recording.count} frames"
            print(f"{name}: {time.perf_counter() - start:.2f} s {size}", flush=True)


def fuser(*_):
    random, trajectory, process = np.random.default_rng(0), Trajectory(), psutil.Process()
    windows = [
        WindowEstimate(
            so3_exp(random.normal(0.01, 0.001, (PAIRS, 3))), random.random((PAIRS, 3)), *random.random((2, PAIRS))
        )
        for _ in range(64)
    ]

    def step(frame):
        trajectory.extend(frame, np.eye(4))
        trajectory.fuse(windows[frame % 64])
        trajectory.take_final()

    for start in range(0, 100_000, 25_000):
        mean = sum(timed(step, frame) for frame in range(start, start + 25_000)) / 25_000
        print(f"fuser, to frame {start + 25_000}: {mean:.3f} ms, {process.memory_info().rss / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (engines, images, commands, fuser)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recording", type=Path, help="with a calibration")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--model", default="small")
    arguments = parser.parse_args()
    for part in arguments.only:
        parts[part](open_recording(arguments.recording, ReadOptions()), arguments)
