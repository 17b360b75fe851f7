"""The settings of a rendered sequence. Importing this loads no renderer."""

from dataclasses import dataclass, replace

from fvo_ros.errors import SettingsError
from fvo_ros.settings import Checked, setting

# Each kind's usual camera height and speed.
_USUAL = {"robot": (0.5, 0.6), "car": (1.65, 10.0), "desk": (1.35, 0.35), "room": (1.45, 0.4)}
_WHEELED_ONLY = ("mount_forward", "mount_left", "mount_yaw", "mount_pitch", "mount_roll")
_ROBOT_ONLY = ("turns_in_place", "spin")


@dataclass(frozen=True)
class Shoot(Checked):
    kind: str = setting(
        "robot", "a robot indoors, a car, or a hand-held camera at a desk or in a room", choices=tuple(_USUAL)
    )
    seconds: float = setting(20.0, "length of the sequence", limits=(0.05, 3600))
    fps: float = setting(30.0, "frames a second", limits=(1, 240))
    width: int = setting(320, "of the image, in pixels", limits=(32, 4096))
    height: int = setting(240, "of the image, in pixels", limits=(32, 4096))
    fov: float = setting(70.0, "degrees seen across the image's width", limits=(10, 150))
    seed: int = setting(0, "chooses the world and the path", limits=(0, 2**32))
    speed: float = setting(0.0, "cruising speed in m/s; 0 is the kind's usual", limits=(0, 40))
    camera_height: float = setting(0.0, "metres above the ground; 0 is the kind's usual", limits=(0, 5))
    mount_forward: float = setting(0.0, "metres from a vehicle's base to its camera", limits=(-3, 3))
    mount_left: float = setting(0.0, "metres from a vehicle's base to its camera", limits=(-3, 3))
    mount_yaw: float = setting(0.0, "degrees that a vehicle's camera looks to the left", limits=(-180, 180))
    mount_pitch: float = setting(0.0, "degrees that a vehicle's camera looks up", limits=(-90, 90))
    mount_roll: float = setting(0.0, "degrees that it is rolled clockwise, seen from behind", limits=(-180, 180))
    people: bool = setting(False, "people walk past; around a car, traffic does")
    plain_walls: bool = setting(False, "walls with almost no texture, and less furniture")
    turns_in_place: bool = setting(False, "the robot stops to turn at most corners")
    spin: bool = setting(False, "the robot only makes one whole turn in place")
    blur: bool = setting(True, "motion blur")
    rolling_shutter: bool = setting(False, "rows are taken one after another, over 28 ms")
    noise: float = setting(1.5, "the sensor's noise in grey levels; 0 is none", limits=(0, 100))

    @property
    def wheeled(self) -> bool:
        return self.kind in ("robot", "car")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _ROBOT_ONLY * (self.kind != "robot") + _WHEELED_ONLY * (not self.wheeled):
            if getattr(self, name):
                raise SettingsError(f"{name} does not apply to kind {self.kind}")
        lowest = 0.02 if self.wheeled else 0.4
        if 0 < self.camera_height < lowest:
            raise SettingsError(f"camera_height is at least {lowest} for kind {self.kind}, or it would hit the floor")

    def completed(self) -> "Shoot":
        """With the kind's usual values in place of zeros."""
        height, speed = _USUAL[self.kind]
        return replace(self, camera_height=self.camera_height or height, speed=self.speed or speed)
