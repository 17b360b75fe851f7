"""Plays a recording at its own speed through the real node, over DDS, where no robot can hear it."""

import json
import logging
import os
import random
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from threading import Event

import psutil

from fvo_ros.bench.replay import progress
from fvo_ros.bench.run import LIVE, Run, Spool
from fvo_ros.errors import FvoError, SettingsError
from fvo_ros.io.recording import Recording
from fvo_ros.settings import Settings

log = logging.getLogger(__name__)

_GRACE = 10  # seconds for a process to end when asked


def has_ros() -> bool:
    return all(find_spec(name) for name in ("rclpy", "tf2_msgs"))


def private_environment() -> dict[str, str]:
    """Another domain than the user's, discovery on this machine only, and no way to name peers elsewhere."""
    peers = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS_SUPER_CLIENT", "CYCLONEDDS_URI", "ROS_LOCALHOST_ONLY")
    environment = {name: value for name, value in os.environ.items() if name not in peers}
    domains = [str(number) for number in range(60, 100) if str(number) != os.environ.get("ROS_DOMAIN_ID")]
    profile = str(resources.files("fvo_ros.node") / "private.xml")
    environment |= {"ROS_DOMAIN_ID": random.choice(domains), "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    environment |= dict.fromkeys(("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"), profile)
    if os.environ.get("ROS_DISTRO") == "humble":
        environment["ROS_LOCALHOST_ONLY"] = "1"
    return environment


def _end(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(_GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _node_parameters(recording: Recording, settings: Settings) -> dict[str, object]:
    from fvo_ros.model.files import find_model

    if not recording.mount and not settings.camera_height and find_model(settings.model).spec.matches:
        settings = replace(settings, camera_height=recording.height)  # without a mount, TF cannot tell it
    base_frame = recording.options.base_frame if recording.mount else ""
    return asdict(settings) | {"base_frame": base_frame, "camera_axes": "optical"}


def _last_line(path: Path) -> str:
    return (path.read_text(errors="replace").strip().splitlines() or ["no message"])[-1]


def play_live(recording: Recording, settings: Settings, stop: Event | None = None) -> Run:
    """The node and a recorder, which plays and listens, each run as a process."""
    if not has_ros():
        raise SettingsError("--live needs ROS 2: source it, or leave --live out")
    if recording.options.wheel_topic:
        raise SettingsError("--live plays no wheel odometry: leave out --live or --wheel-topic")
    stop, environment = stop or Event(), private_environment()
    environment |= {"RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity} {message}", "RCUTILS_COLORIZED_OUTPUT": "0"}
    # A namespace too, in case two benchmarks draw the same domain.
    space = f"/fvo_live_{os.getpid()}"
    rules = [f"__ns:={space}", *(f"/{name}:={space}/{name}" for name in ("tf", "tf_static", "clock", "diagnostics"))]
    ros_args = ["--ros-args", "--disable-external-lib-logs", *(word for rule in rules for word in ("-r", rule))]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fvo-live-")))
        parameters = {"/**": {"ros__parameters": _node_parameters(recording, settings)}}
        # Quoted, so that ROS takes no text for a number.
        (folder / "node.yaml").write_text(json.dumps(parameters, ensure_ascii=False), "utf-8")
        job = {"path": str(recording.path), "options": asdict(recording.options), **asdict(settings)}
        (folder / "job.json").write_text(json.dumps(job))
        (spool := folder / "poses").touch()

        def start(name: str, *words: str) -> subprocess.Popen:
            output = stack.enter_context((folder / f"{name}.log").open("w"))
            command = [sys.executable, "-m", *words]
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
            stack.callback(_end, process)
            return process

        log.info("starting the node in the private ROS domain %s", environment["ROS_DOMAIN_ID"])
        node = start("node", "fvo_ros.node", *ros_args, "--params-file", str(folder / "node.yaml"))
        recorder = start("recorder", "fvo_ros.node.recorder", str(folder), *ros_args)
        memory, watched = 0, psutil.Process(node.pid)
        with progress(recording) as bar:
            while node.poll() is None and recorder.poll() is None and not stop.wait(0.2):
                if poses := spool.stat().st_size // LIVE.itemsize:
                    bar.update(poses - bar.n)
                    with suppress(psutil.Error):
                        memory = max(memory, watched.memory_info().rss)
        fault = "interrupted" if stop.is_set() else ""
        if not fault and node.poll() is not None:
            fault = f"the node stopped: {_last_line(folder / 'node.log').removeprefix('fvo_node: ')}"
        _end(recorder)
        if not (folder / "summary.json").exists():
            raise FvoError(fault or f"the player stopped: {_last_line(folder / 'recorder.log')}")
        summary, records = json.loads((folder / "summary.json").read_text()), Spool(LIVE, spool.open("rb")).close()
        fault, said = fault or summary["fault"], summary["diagnostics"]
        if not len(records):
            raise FvoError(fault or f"the node published no odometry: {summary['message']}")
        # The node is lost once the recording ends, and `lost` has the time that counts.
        warnings = re.findall(r"^WARN (?!lost)(.*)", (folder / "node.log").read_text(errors="replace"), re.MULTILINE)
    for warning in warnings:
        log.warning("%s", warning)
    log.info("engine: %s", said.get("engine", "unknown"))
    return Run(
        settings,
        records,
        None,
        summary["frames"],
        summary["seconds"],
        memory,
        said.get("engine", ""),
        said.get("scale_source", ""),
        list(dict.fromkeys([*recording.warnings, *summary["warnings"], *warnings])),
        fault,
    )
