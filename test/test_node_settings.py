"""The settings, the example configurations and the parameter table say the same."""

import re
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from fvo_ros.errors import SettingsError
from fvo_ros.node.__main__ import main
from fvo_ros.node.settings import NodeSettings

ROOT = Path(__file__).parents[1]


def config(name):
    return yaml.safe_load((ROOT / "config" / name).read_text())


def shown(value):
    return yaml.safe_dump([list(value) if isinstance(value, tuple) else value], default_flow_style=True)[1:-2]


def values(field):
    limits, choices = field.metadata["limits"], field.metadata["choices"]
    return ", ".join(map(str, choices)) or (f"{limits[0]:g} to {limits[1]:g}" if limits else "")


@pytest.mark.parametrize("field", fields(NodeSettings), ids=lambda field: field.name)
def test_the_config_and_the_docs_describe_each_parameter(field):
    about, default = field.metadata["about"], shown(field.default)
    assert f"    # {about}\n    {field.name}: {default}" in (ROOT / "config" / "fvo.yaml").read_text()
    assert f"| `{field.name}` | `{default}` | {values(field)} | {about} |" in (ROOT / "docs" / "node.md").read_text()


def test_the_config_and_the_docs_have_no_other_parameters():
    names = [field.name for field in fields(NodeSettings)]
    assert NodeSettings.from_mapping(config("fvo.yaml")["/**"]["ros__parameters"]) == NodeSettings()
    table = (ROOT / "docs" / "node.md").read_text().split("## Parameters")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == names


def test_the_filter_example_fuses_twist_only_and_the_wheels_once():
    example = config("robot_localization.yaml")
    ours, ekf = (
        NodeSettings.from_mapping(example["fvo"]["ros__parameters"]),
        example["ekf_filter_node"]["ros__parameters"],
    )
    assert ekf["publish_tf"] and not ours.publish_tf and not ours.wheel_odom_topic
    assert (ekf["odom0"], ekf["odom_frame"], ekf["base_link_frame"]) == ("/fvo/odom", ours.odom_frame, ours.base_frame)
    assert len(ekf["odom0_config"]) == 15 and {i for i, on in enumerate(ekf["odom0_config"]) if on} <= set(range(6, 12))


def test_the_nav2_example_locks_navigation_but_not_the_joystick():
    example = config("nav2.yaml")
    assert NodeSettings.from_mapping(example["fvo"]["ros__parameters"]).publish_tf
    mux = example["twist_mux"]["ros__parameters"]
    lock = mux["locks"]["odometry_lost"]
    assert lock["topic"] == "/fvo/lost" and lock["timeout"] > 0
    assert mux["topics"]["navigation"]["priority"] < lock["priority"] < mux["topics"]["joystick"]["priority"]


def test_rviz_shows_only_topics_that_the_node_has():
    source = "".join(path.read_text() for path in (ROOT / "fvo_ros" / "node").glob("*.py"))
    topics = [d["Topic"]["Value"] for d in config("fvo.rviz")["Visualization Manager"]["Displays"] if "Topic" in d]
    assert len(topics) == 5 and all(f'"{topic.replace("fvo/", "~/")}"' in source for topic in topics)


def test_identical_frames_mean_parked_only_in_simulated_time():
    assert NodeSettings().for_odometry(sim_time=True).identical_frames == "still"
    assert NodeSettings().for_odometry(sim_time=False).identical_frames == "auto"
    assert NodeSettings(identical_frames="frozen").for_odometry(sim_time=True).identical_frames == "frozen"


@pytest.mark.parametrize(
    "bad", [{"odom_frame": ""}, {"base_frame": "/odom"}, {"base_frame": "", "wheel_odom_topic": "w"}]
)
def test_frames_that_cannot_work_are_refused(bad):
    with pytest.raises(SettingsError):
        NodeSettings(**bad)


def test_a_parameter_without_ros_args_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["fvo_node", "camera_height:=1.65"])
    assert main() == 2 and "-p NAME:=VALUE" in capsys.readouterr().err
