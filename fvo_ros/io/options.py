"""What a reader of recordings can be told."""

from dataclasses import dataclass

from fvo_ros.settings import Checked, setting

FORMAT = 1  # of saved settings and results


@dataclass(frozen=True)
class ReadOptions(Checked):
    topic: str = setting("", "a bag's image topic, or a data set's image folder such as cam1; needed among several")
    camera: str = setting("", "calibration file (ROS, Kalibr, EuRoC, OpenCV or KITTI); overrides the recording's own")
    fps: float = setting(0.0, "frames a second, for images or video; overrides their own stamps", limits=(0, 10000))
    times: str = setting("", "file with one stamp for each frame of a video or image folder")
    base_frame: str = setting("base_link", "the robot's frame in a bag's TF, for the mount; '' is a bare camera")
    camera_axes: str = setting(
        "auto", "how the images' TF frame is laid out: z forward or x forward", choices=("auto", "optical", "body")
    )
    wheel_topic: str = setting("", "a bag's Odometry or stamped Twist topic, from which to take the scale")
    ground_truth: str = setting("", "a TUM, KITTI or EuRoC file, a bag's topic, or /tf:WORLD or /tf:WORLD.FRAME")
    ground_truth_frame: str = setting(
        "", "what the ground truth describes: camera (optical axes), camera_body (x forward), base, body or a TF frame"
    )
