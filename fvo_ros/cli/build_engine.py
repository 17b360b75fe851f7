"""fvo build-engine: pay for the download, the build and the check before the robot needs its first pose."""

import argparse

from fvo_ros.cli.flags import add_flags, from_flags
from fvo_ros.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, Settings, only=("model", "engine", "precision", "threads"))
    parser.add_argument("--replay", action="store_true", help="build for fvo run and fvo bench, which batch on a GPU")


def run(args: argparse.Namespace) -> int:
    from fvo_ros.engine.cache import cache_folder
    from fvo_ros.engine.choose import compile_model, replay_batch
    from fvo_ros.model.files import find_model

    settings = from_flags(args, Settings)
    model = find_model(settings.model)
    compiled = compile_model(model, settings, replay_batch(model, settings) if args.replay else 1)
    print(
        f"model   {model.path}\nengine  {compiled.description}\nposes   {compiled.agreement}\ncache   {cache_folder()}"
    )
    return 0
