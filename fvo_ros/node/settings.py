"""The node's parameters: the odometry's settings, and those that only ROS needs. Imports no ROS."""

from dataclasses import dataclass, replace

from fvo_ros.errors import SettingsError
from fvo_ros.frames import frame_name
from fvo_ros.settings import Settings, setting


@dataclass(frozen=True)
class NodeSettings(Settings):
    odom_frame: str = setting("odom", "the fixed frame that poses are given in")
    base_frame: str = setting("base_link", "the robot's frame; empty for a bare camera that has no mount in TF")
    publish_tf: bool = setting(True, "send odom_frame to base_frame on /tf, unless something else does")
    invert_odom_tf: bool = setting(False, "send base_frame to odom_frame instead, which suits a base with a parent")
    initial_pose: tuple[float, ...] = setting(
        (0.0,) * 6, "x, y, z, roll, pitch, yaw of the base at the start and after a reset", limits=(-1e7, 1e7)
    )
    planar: bool = setting(False, "keep the base in the plane it starts in: for wheeled robots on a flat floor")
    camera_axes: str = setting(
        "auto",
        "the axes of the images' frame: optical is z forward, body is x forward",
        choices=("auto", "optical", "body"),
    )
    calibration: str = setting(
        "auto",
        "the part of CameraInfo that fits the images; auto goes by the topic's name, none ignores CameraInfo",
        choices=("auto", "raw", "rectified", "none"),
    )
    image_transport: str = setting(
        "auto", "auto takes raw images if they are published, else compressed", choices=("auto", "raw", "compressed")
    )
    image_qos: str = setting(
        "auto", "auto is reliable whenever every publisher is", choices=("auto", "reliable", "best_effort")
    )
    wheel_odom_topic: str = setting("", "nav_msgs/Odometry whose twist gives the scale; empty is none")
    frame_timeout: float = setting(0.5, "seconds without a pose after which the node is lost", limits=(0.05, 3600))
    path_max_size: int = setting(1024, "poses kept in ~/path, up to ten a second; 0 keeps none", limits=(0, 100_000))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("odom_frame", "base_frame"):
            object.__setattr__(self, name, frame_name(getattr(self, name)))
        if self.odom_frame in ("", self.base_frame):
            raise SettingsError("odom_frame needs a name, and another one than base_frame")
        if self.wheel_odom_topic and not self.base_frame:
            raise SettingsError("wheel_odom_topic needs a base_frame, to carry the wheels' speed to the camera")

    def for_odometry(self, sim_time: bool) -> Settings:
        # A parked robot in a noise-free simulator sends identical frames, and must not be locked for it.
        parked = sim_time and self.identical_frames == "auto"
        return replace(self, identical_frames="still") if parked else self
