"""Long rendered sequences with exact poses, flow and depth.

sequence = Sequence(kind="robot", seconds=20, people=True)
for stamp, image, pose in zip(sequence.stamps, sequence.images(), sequence.poses): ...
"""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.errors import SettingsError
from fvo_ros.geometry import BODY_FROM_OPTICAL, inverse, rigid
from fvo_ros.training.scenes import cpu, journeys
from fvo_ros.training.scenes.dice import Dice
from fvo_ros.training.scenes.sensor import Sensor, off_axis
from fvo_ros.training.scenes.textures import texture_bank
from fvo_ros.training.scenes.world import Lens, Path
from fvo_ros.training.shoot import Shoot

MAX_METRES = 10_000  # positions are 32-bit, and this far out they are still good to a millimetre
_TEXTURES = 48
_PIXELS_AT_ONCE = 1 << 20


class Truth(NamedTuple):
    flow: np.ndarray  # (height, width, 2): x and y from each pixel to where the frame before saw its point
    depth: np.ndarray  # (height, width), in metres along the optical axis


class Sequence:
    """The same settings always give the same frames. Nothing is rendered until it is asked for."""

    def __init__(self, shoot: Shoot | None = None, **changes: Any) -> None:
        """`changes` are single fields of Shoot, by name."""
        self.shoot = s = Shoot.from_mapping(asdict(shoot or Shoot()) | changes).completed()
        if s.speed * s.seconds > MAX_METRES:
            raise SettingsError(f"that is a path of over {MAX_METRES} m: render it as several shorter ones")
        self.camera = Camera.from_field_of_view(s.width, s.height, s.fov)
        self.stamps = np.arange(max(2, round(s.seconds * s.fps))) / s.fps
        self.camera_height = s.camera_height if s.wheeled else 0.0  # as the odometry's setting: 0 is unknown
        # The optical frame in the base frame, which is on the ground under a vehicle and at a hand-held camera.
        self.mount = BODY_FROM_OPTICAL
        if s.wheeled:
            turn = journeys.looking(*np.radians([s.mount_yaw, s.mount_pitch, s.mount_roll]))
            self.mount = rigid(turn, (s.mount_forward, s.mount_left, s.camera_height))

        self._back = int(np.ceil(120 / s.fps)) + 3  # knots a frame
        self._knots = (np.arange(len(self.stamps)) + 3) * self._back
        step = 1 / s.fps / self._back
        times = (np.arange(self._knots[-1] + 2 * self._back) - self._knots[0]) * step
        dice = Dice(s.seed, 0)
        if not s.wheeled:
            poses = journeys.carry(dice, times, s.speed, s.camera_height, s.kind == "desk")
        elif s.spin:
            poses = journeys.spin(times, self.stamps[-1]) @ self.mount
        else:
            poses = journeys.drive(dice, times, s.speed, s.kind == "car", s.turns_in_place) @ self.mount
        self.poses = poses[self._knots]  # (frames, 4, 4): the optical frame in a world with z up

        path, dice = Path(poses, step), Dice(s.seed, 1)
        if s.kind == "car":
            self.world = journeys.town(dice, path, s.plain_walls, s.people)
        elif s.kind == "robot":
            self.world = journeys.building(dice, path, s.plain_walls, s.people)
        else:
            self.world = journeys.room(dice, path, s.kind == "desk", s.plain_walls, s.people)
        exposure = {"car": 0.002, "robot": 0.006}.get(s.kind, 0.014)
        self._lens = Lens(self.camera, s.blur * min(exposure, 0.9 / s.fps), s.rolling_shutter * min(0.028, 0.9 / s.fps))

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def base_poses(self) -> np.ndarray:
        return self.poses @ inverse(self.mount)

    def _render(self, frames: slice, cell: int) -> tuple[np.ndarray, np.ndarray]:
        job = self.world.job(self._lens, self._knots[frames], self._back, _TEXTURES)
        return cpu.render(job, texture_bank(_TEXTURES), self.camera.height, self.camera.width, cell)

    def images(self, start: int = 0) -> Iterator[np.ndarray]:
        """Each frame from `start` on, (height, width) in 8-bit grey, under an automatic exposure."""
        s, dice, brightness = self.shoot, Dice(self.shoot.seed, 2), None
        radius = off_axis(s.height, s.width)
        batch = int(np.clip(_PIXELS_AT_ONCE // radius.size, 1, 4))
        for first in range(start, len(self), batch):
            for radiance in self._render(slice(first, first + batch), 0)[0]:
                mean = float(radiance.mean()) + 1e-3
                brightness = mean if brightness is None else brightness + (mean - brightness) / (1 + s.fps)
                sensor = Sensor(gain=0.27 / brightness, vignette=0.1, gamma=0.6, softness=0.3, noise=s.noise / 255)
                normal = dice.standard_normal(radiance.shape, np.float32) if s.noise else 0
                yield sensor.develop(radiance, radius, normal).astype(np.uint8)

    def truth(self, index: int) -> Truth:
        """Exact for one frame, with the shutter and with things that move."""
        index = range(len(self))[index]
        maps = self._render(slice(index, index + 1), 1)[1][0]
        return Truth(maps[:2].transpose(1, 2, 0), 1 / maps[2])
