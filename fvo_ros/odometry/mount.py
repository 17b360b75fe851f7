"""Where the camera sits on the robot, read from the frame tree."""

from dataclasses import dataclass

import numpy as np

from fvo_ros.errors import InputError
from fvo_ros.frames import FrameTree, frame_name
from fvo_ros.geometry import BODY_FROM_OPTICAL, rigid, so3_exp
from fvo_ros.preprocess import quarter_turn

_LOWEST = 0.02  # metres; a camera any lower is a placeholder transform


@dataclass(frozen=True)
class Mount:
    base_from_camera: np.ndarray  # 4 x 4, of the optical frame
    height: float = 0.0  # metres above the ground; 0 is unknown
    moves: bool = False  # a joint lies between base and camera
    warning: str = ""

    @property
    def rotation(self) -> int:
        """Degrees clockwise that turn the image upright. On a joint, quarter turns: a change restarts the window."""
        right, down, _ = self.base_from_camera[2, :3]  # the robot's up, in the image
        if np.hypot(right, down) < 0.2:  # looking at the floor or the ceiling, no way is up
            return 0
        degrees = round(np.degrees(np.arctan2(-right, -down))) % 360
        return quarter_turn(degrees) if self.moves else degrees


def bare_mount(rotation: int = 0) -> Mount:
    """Body axes at the camera itself, whose image is upright after this many degrees clockwise."""
    return Mount(BODY_FROM_OPTICAL @ rigid(so3_exp(np.radians([0, 0, max(rotation, 0)])), 0))


def ground_frame(base_frame: str) -> str:
    """REP 120's frame on the ground, with the prefix that tells several robots in one tree apart."""
    return base_frame.rpartition("base_")[0] + "base_footprint"


def _has_body_axes(base_from_frame: np.ndarray) -> bool:
    """Read as optical axes, a level or downward body frame would be a camera that lies on its side and looks up."""
    _, y_up, z_up = base_from_frame[2, :3]
    return bool(abs(y_up) < 0.26 and z_up > 0.35)


def find_mount(
    tree: FrameTree, base_frame: str, camera_frame: str, *, axes: str = "auto", stamp: float | None = None
) -> Mount:
    """`axes` says how the camera frame is laid out: optical, body or auto. InputError if the mount is not known."""
    base_frame, camera_frame = frame_name(base_frame), frame_name(camera_frame)
    pose = tree.lookup(base_frame, camera_frame, stamp)
    if pose is None:
        missing = f"no transform from {base_frame} to {camera_frame}" if camera_frame else "the images name no frame"
        raise InputError(
            f"{missing}: publish the camera's mount on /tf_static, or give base_frame:=\"''\" for a bare camera"
        )
    moves, warning = tree.moves(base_frame, camera_frame), ""
    # REP 103 marks optical frames by name. On a joint, such a frame may well point anywhere.
    named_optical = "optical" in camera_frame.lower()
    if axes == "auto" and _has_body_axes(pose) and not (moves and named_optical):
        if named_optical:
            raise InputError(
                f"{camera_frame} has z up, so its optical rotation is probably missing from TF: "
                "set camera_axes to body, or to optical if the camera does look up"
            )
        axes = "body"
        warning = (
            f"the images' frame {camera_frame} has body axes (z up), so the camera is taken to look along its x: "
            "set camera_axes to body to confirm, or to optical if it looks up"
        )
    ground = tree.lookup(ground_frame(base_frame), camera_frame, stamp)
    height = float(ground[2, 3]) if ground is not None and ground[2, 3] > _LOWEST else 0.0
    return Mount(pose @ BODY_FROM_OPTICAL if axes == "body" else pose, height, moves, warning)
