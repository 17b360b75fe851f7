"""fvo play: any recording as ROS 2 topics."""

import argparse
import logging
import re
from dataclasses import dataclass
from pathlib import Path

from fvo_ros.cli.common import INPUT_HELP, READING, stopping
from fvo_ros.cli.flags import add_flags, from_flags
from fvo_ros.errors import InputError, SettingsError
from fvo_ros.io.options import ReadOptions
from fvo_ros.settings import Checked, Settings, setting

log = logging.getLogger(__name__)

_LINGER = 1.0  # seconds for the last messages to arrive


@dataclass(frozen=True)
class PlayOptions(Checked):
    publish_as: str = setting("/replay/image", "the image topic; camera_info and ground_truth are its siblings")
    rate: float = setting(1.0, "times the recorded speed", limits=(0.01, 1000))
    loop: bool = setting(False, "start again at the end")
    wait: bool = setting(True, "start only when the images have a subscriber")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT", help=INPUT_HELP)
    add_flags(parser, PlayOptions)
    recording = parser.add_argument_group("the recording")
    add_flags(recording, ReadOptions, only=(*READING, "ground_truth", "ground_truth_frame"))
    add_flags(recording, Settings, only=("bit_depth",))


def run(args: argparse.Namespace) -> int:
    how, options, bit_depth = (
        from_flags(args, PlayOptions),
        from_flags(args, ReadOptions),
        from_flags(args, Settings).bit_depth,
    )
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", how.publish_as, re.ASCII):
        raise SettingsError(f"{how.publish_as!r} is not a ROS topic's name")

    from fvo_ros.bench.live import has_ros
    from fvo_ros.io.sources import open_recording

    if not has_ros():
        raise SettingsError("this needs ROS 2: source it first")
    from fvo_ros.node.player import Player, ros_node

    recording, truth = open_recording(args.input, options), None
    try:
        truth = recording.ground_truth()
    except InputError as error:
        if options.ground_truth:
            raise
        log.warning("playing without ground truth: %s", error)
    if not recording.mount:
        height = f" and camera_height:={recording.height:g}" if recording.height else ""
        log.info("the recording has no mount: start the node with base_frame:=\"''\"%s", height)
    with stopping() as stop, ros_node("fvo_player", []) as node:
        player = Player(node, recording, how.publish_as, truth)
        if how.wait:
            log.info("waiting for a subscriber to %s", player.images.topic_name)
            player.wait_for_subscriber(stop)
        log.info("playing %s", recording.name)
        player.play(stop, how.rate, bit_depth)
        while how.loop and not stop.is_set():
            player.play(stop, how.rate, bit_depth)
        stop.wait(_LINGER)
    return 0
