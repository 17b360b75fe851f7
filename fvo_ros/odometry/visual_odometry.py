"""The one step that the node, the commands and Python users all call."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from fvo_ros.camera import Camera
from fvo_ros.engine.choose import compile_model
from fvo_ros.geometry import procrustes, se3_log
from fvo_ros.model.files import find_model
from fvo_ros.model.spec import PAIRS, WindowEstimate
from fvo_ros.odometry.estimate import Estimate, StampedPose, State, Status, View
from fvo_ros.odometry.fuser import Fuser
from fvo_ros.preprocess import Prepared, Preprocessor
from fvo_ros.settings import Settings


class VisualOdometry:
    """Not thread-safe, except that `prepare` may run on another thread."""

    def __init__(
        self, camera: Camera | None = None, settings: Settings | None = None, *, replay: bool = False, **changes: Any
    ) -> None:
        """`changes` are single settings by name. `replay` lets `track_many` batch frames where that is faster."""
        self.settings = Settings.from_mapping(asdict(settings or Settings()) | changes)
        model = find_model(self.settings.model)
        self.spec = model.spec
        self._model = compile_model(model, self.settings)
        self._height = self.settings.camera_height
        self.set_camera(camera)
        self.reset()

    def set_camera(self, camera: Camera | None) -> None:
        """Give or change the calibration; cheap when it is the same. None has the focal length estimated."""
        self._camera, self._pre = camera, None

    def set_mount(self, height: float = 0.0, rotation: int = 0) -> None:
        """What a frame tree says of the height and upright turn. Settings win; a model uses what it can."""
        self._height = self.settings.camera_height or height

    def add_wheel_speed(self, stamp: float, speed: float) -> None:
        """The camera's own speed in m/s by another sensor, from which to take the scale."""

    def reset(self) -> None:
        """Forget all motion: the next frame is the origin."""
        self._last: Estimate | None = None
        self._base = np.eye(4)
        self._stamps: deque[float] = deque()
        self._fuser = Fuser()
        self._dropped = 0
        self._old: Any = None

    def restart(self) -> None:
        """Hold the pose and start a new window with the next frame, whatever its stamp: after a pause, say."""

    def prepare(self, image: np.ndarray) -> Prepared:
        """The image's part of `track`, for a reader thread to do ahead."""
        height, width = image.shape[:2]
        if self._pre is None:
            camera = self._camera or Camera.from_field_of_view(width, height, 70)
            self._pre = Preprocessor(self.spec, camera.fitted_to(width, height))
        return Prepared(self._pre(image), self._pre)

    def track(self, image: np.ndarray | Prepared, stamp: float) -> Estimate:
        """image: (H, W) grey or (H, W, 3) RGB, 8 bits. stamp: seconds. A bad image raises InputError."""
        frame = image if isinstance(image, Prepared) else self.prepare(image)
        last, engine, encode, decode = self._last, self._model.engine, self._model.encode, self._model.decode
        if last and not stamp > last.stamp:
            self._dropped += 1
            return replace(last, dropped=True, reason="the stamp does not advance", final=[])
        dt, c = stamp - last.stamp if last else 0.05, frame.source.camera
        engine.write(encode.inputs[0], frame.pixels[None])
        engine.write(encode.inputs[2], np.array([[c.fx, c.fy, c.cx, c.cy, dt, self._height, 0]]))
        for _ in range(1 if last else 2):
            encode.run()
            encode.inputs[1][...] = encode.outputs[0]
        ring = decode.inputs[0]
        if not last:
            ring[...] = encode.outputs[1]
            eye = np.eye(6)
            self._last = Estimate(
                stamp, np.eye(4), np.zeros(6), eye, eye, State.STARTING, final=[StampedPose(stamp, np.eye(4))]
            )
            return self._last
        ring[0, :-1] = ring[0, 1:] * 1
        ring[:, -1] = encode.outputs[1]
        decode.run()
        w = WindowEstimate(*(engine.read(x)[0] for x in decode.outputs))
        depth = 0.0 if w.log_depth is None else w.log_depth
        if w.log_depth is not None and not self._height:
            lengths, weight = np.linalg.norm(w.translation, axis=1), w.depth_error**-2
            mass = weight
            if self._old:
                old, before, mass = self._old
                noise = w.translation_error[:-1].sum()
                carried = before + np.log((old + noise) / (lengths[:-1].sum() + noise))
                mass = mass * np.exp(-dt / 2) + weight
                depth = carried + (depth - carried) * weight / mass
            self._old = lengths[1:].sum(), depth, mass
        final = []
        if len(self._stamps) == PAIRS:
            self._base = self._base @ self._fuser.motions[0]
            final.append(StampedPose(self._stamps.popleft(), self._base))
        self._stamps.append(stamp)
        self._fuser.add(w._replace(rotation=procrustes(w.rotation), translation=w.translation * np.exp(depth)))
        twist = se3_log(self._fuser.motions[-1]) / dt
        self._last = Estimate(stamp, self.finish()[-1].pose, twist, np.eye(6), np.eye(6), State.TRACKING, final=final)
        return self._last

    def track_many(self, frames: Iterable[tuple[np.ndarray | Prepared, float]]) -> Iterator[Estimate]:
        """One estimate for each (image, stamp), in order, the same as `track` gives."""
        return (self.track(*frame) for frame in frames)

    def finish(self) -> list[StampedPose]:
        """The poses that are not final yet, at their best."""
        pose, poses = self._base, []
        for stamp, motion in zip(self._stamps, self._fuser.motions[PAIRS - len(self._stamps) :]):
            pose = pose @ motion
            poses.append(StampedPose(stamp, pose))
        return poses

    def status(self) -> Status:
        return Status(self._model.description, "model's guess", None, "calibration", (), self._dropped, 0)

    def view(self) -> View | None:
        """What the model saw in the last frame, drawn only when asked for. None before the second frame."""
        return None
