"""ros2 launch fvo_ros fvo.launch.py image:=/camera/image_raw [bag:=PATH] [rviz:=true] [params_file:=FILE] [NAME:=VALUE]

This runs in ROS's Python, not the node's, so it imports nothing of fvo_ros.
"""

import sys
from pathlib import Path

import yaml
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchDescription

CONFIG = Path(__file__).parents[1] / "config"
PARAMETERS = yaml.safe_load((CONFIG / "fvo.yaml").read_text())["/**"]["ros__parameters"]
ARGUMENTS = {
    "image": "the camera's topic; with a bag, the topic in it",
    "camera_info": "by default the image topic's sibling",
    "bag": "a bag, video or folder to play in place of a camera",
    "rviz": "true opens RViz",
    "params_file": "a copy of config/fvo.yaml; arguments override it",
    "namespace": "of the node and its topics",
    "use_sim_time": "by default true with a bag, else false",
    **dict.fromkeys(PARAMETERS, "see config/fvo.yaml"),
}
# When another launch file includes this one, the command line and the other processes are not ours.
ALONE = any(Path(word).name == Path(__file__).name for word in sys.argv)


def _parameter(name, text):
    if isinstance(PARAMETERS.get(name), str):
        return ParameterValue(text.strip("'\""), value_type=str)
    value = yaml.safe_load(text)
    return [float(item) for item in value] if isinstance(value, list) else value


def _on_exit(finish):
    def handle(event, context):
        if not ALONE or context.is_shutdown:
            return None
        if event.returncode:
            raise RuntimeError(f"{event.process_name} failed: see its message above")
        return Shutdown(reason=f"{event.process_name} has finished") if finish else None

    return handle


def _processes(context):
    for name in (word.partition(":=")[0] for word in context.argv if ALONE):
        if name not in ARGUMENTS:
            raise RuntimeError(f"unknown argument {name}: the arguments are {', '.join(ARGUMENTS)}")
    given = {name: text for name in ARGUMENTS if (text := context.launch_configurations[name])}
    files = [Path(given["params_file"]).expanduser()] if "params_file" in given else []
    if files and not files[0].is_file():
        raise RuntimeError(f"there is no params_file at {files[0]}")
    rviz = given.get("rviz", "").lower() in ("true", "1")
    remappings = {name: given[name] for name in ("image", "camera_info") if name in given}
    processes = []

    if "bag" in given:
        given.setdefault("use_sim_time", "true")
        remappings = {"image": "/replay/image"}
        command = [ExecutableInPackage("fvo", "fvo_ros"), "play", given["bag"], "--publish-as", remappings["image"]]
        for name, flag in (("image", "--topic"), ("base_frame", "--base-frame")):
            if text := given.get(name, "").strip("'\""):
                command += [flag, text]
        processes.append(ExecuteProcess(cmd=command, name="player", output="screen", on_exit=_on_exit(not rviz)))

    values = {name: _parameter(name, given[name]) for name in (*PARAMETERS, "use_sim_time") if name in given}
    common = {"namespace": given.get("namespace"), "remappings": list(remappings.items()), "output": "screen"}
    parameters = [*files, values]
    processes.append(
        Node(
            package="fvo_ros",
            executable="fvo_node",
            name="fvo",
            parameters=parameters,
            on_exit=_on_exit(True),
            **common,
        )
    )
    if rviz:
        arguments = ["-d", str(CONFIG / "fvo.rviz"), "-f", given.get("odom_frame", PARAMETERS["odom_frame"])]
        clock = {"use_sim_time": values.get("use_sim_time", False)}
        processes.append(Node(package="rviz2", executable="rviz2", arguments=arguments, parameters=[clock], **common))
    # RViz first: if it is not installed, launch aborts, and would orphan a process that it had just started.
    return processes[::-1]


def generate_launch_description():
    declared = [DeclareLaunchArgument(name, default_value="", description=about) for name, about in ARGUMENTS.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=_processes)])
