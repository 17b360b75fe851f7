"""Simulated faults on 60 frames of a real recording: the error that each causes, and whether it is flagged.

python benchmarks/faults.py RECORDING FIRST_FRAME [TRIAL...]
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from fvo_ros import Camera, State, VisualOdometry
from fvo_ros.geometry import inverse, rigid, se3_exp, se3_log, so3_exp
from fvo_ros.io.options import ReadOptions
from fvo_ros.io.sources import open_recording
from fvo_ros.metrics import angles, ate

COUNT = 60


@dataclass
class Clip:
    images: np.ndarray
    stamps: np.ndarray
    truth: np.ndarray
    camera: Camera
    settings: dict = field(default_factory=dict)

    def picked(self, frames):
        return replace(self, images=self.images[frames], stamps=self.stamps[frames], truth=self.truth[frames])

    def showing(self, images):
        return replace(self, images=np.clip(images, 0, 255).round().astype(np.uint8))

    def noisy(self):
        return self.showing(self.images + np.random.default_rng(0).normal(0, 2, self.images.shape))

    def parked(self, count=COUNT):
        return replace(self.picked([0] * count), stamps=np.arange(count) / 30)

    def for_a_second(self, images):
        spoilt, during = self.images.copy(), np.abs(self.stamps - self.stamps[20] - 0.5) <= 0.5
        spoilt[during] = np.broadcast_to(images, spoilt.shape)[during]
        return self.showing(spoilt)

    def crossed_by(self, picture, share):
        images, width = self.images.copy(), int(share * self.camera.width)
        for i, image in enumerate(images):
            left = 3 * i % (self.camera.width - width)
            image[:, left : left + width] = picture[:, :width]
        return self.showing(images)

    def passed_by(self, picture, share):
        """In from one side and out at the other."""
        images, width = self.images.copy(), int(share * self.camera.width)
        for image, left in zip(images[5:], np.linspace(-width, self.camera.width, len(images) - 10).astype(int)):
            columns = np.arange(max(left, 0), min(left + width, self.camera.width))
            image[:, columns] = picture[:, columns - left]
        return self.showing(images)

    def carrying(self, picture, part):
        images = self.images.copy()
        images[(slice(None), *part)] = picture[part]
        return self.showing(images).noisy()

    def cropped(self, width, height):
        left, top = (self.camera.width - width) // 2, (self.camera.height - height) // 2
        images = self.images[:, top : top + height, left : left + width]
        return replace(self, images=images, camera=self.camera.cropped(left, top, width, height))

    def on_its_side(self):
        """A quarter turn anticlockwise."""
        c, lens = self.camera, list(self.camera.distortion)
        lens[2:4] = [-lens[3], lens[2]] if lens else []
        camera = Camera(c.height, c.width, c.fy, c.fx, c.cy, c.width - 1 - c.cx, lens)
        truth = self.truth @ rigid(so3_exp(np.radians([0, 0, 90])), 0)
        return replace(self, images=np.rot90(self.images, axes=(1, 2)), truth=truth, camera=camera)

    def set(self, **settings):
        return replace(self, settings=self.settings | settings)


def panning(clip, degrees_a_second):
    clip = clip.parked(150)
    turns, k = so3_exp(np.outer(np.radians(degrees_a_second * clip.stamps), [0, 1, 0])), clip.camera.matrix
    size, flags = (clip.camera.width, clip.camera.height), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    images = [
        cv2.warpPerspective(clip.images[0], k @ r @ np.linalg.inv(k), size, None, flags, cv2.BORDER_REFLECT)
        for r in turns
    ]
    truth = clip.truth.copy()
    truth[:, :3, :3] = truth[:, :3, :3] @ turns
    return replace(clip, images=np.array(images), truth=truth, camera=replace(clip.camera, distortion=())).noisy()


def interpolated(clip, times):
    """A faster camera, made by moving each frame part of the way along its flow to the next."""
    matcher, images, truth = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), [], []
    grid, shares = np.float32(np.indices(clip.images.shape[1:])[::-1].transpose(1, 2, 0)), np.arange(times) / times
    for before, after, start, end in zip(clip.images, clip.images[1:], clip.truth, clip.truth[1:]):
        flow = matcher.calc(before, after, None)
        for share in shares.tolist():
            images.append(cv2.remap(before, grid - share * flow, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
            truth.append(start @ se3_exp(share * se3_log(inverse(start) @ end)))
    stamps = (clip.stamps[:-1, None] + np.diff(clip.stamps)[:, None] * shares).ravel()
    return replace(clip, images=np.array(images), stamps=stamps, truth=np.array(truth))


def trials(whole, folder):
    clip, other = whole.picked(range(COUNT)), whole.images[130, ::-1]
    c, height = clip.camera, clip.settings["camera_height"]
    mask, low = np.full_like(other, 255), np.s_[int(0.7 * c.height) :, :]
    mask[low] = 0
    cv2.imwrite(f"{folder}/mask.png", mask)
    side, over = clip.on_its_side(), clip.on_its_side().on_its_side()
    jpeg = [cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 5])[1], 0) for x in clip.images]
    dated = [
        cv2.putText(x.copy(), f"2027-01-02 12:00:{i / 30:05.2f}", (10, 30), 0, c.width / 800, 255, 2)
        for i, x in enumerate(clip.images)
    ]
    narrow = round(2 * c.fx * np.tan(np.radians(15)))
    return {
        "clean": lambda: clip,
        "dim": lambda: clip.showing(clip.images * 0.1).noisy(),
        "dark": lambda: clip.showing(clip.images * 0.03).noisy(),
        "flicker": lambda: clip.showing(clip.images * np.resize([1, 0.6], COUNT)[:, None, None]),
        "exposure": lambda: clip.showing(clip.images * np.resize(np.repeat([1, 2, 0.4], 10), COUNT)[:, None, None]),
        "timestamp": lambda: clip.showing(dated),
        "interpolated": lambda: interpolated(clip, 12 if height else 8),
        "reverse": lambda: replace(clip.picked(slice(None, None, -1)), stamps=clip.stamps),
        "narrow": lambda: clip.cropped(narrow, min(c.height, narrow * 3 // 4)),
        "jpeg": lambda: clip.showing(jpeg),
        "parked-object-30": lambda: clip.parked().crossed_by(other, 0.3).noisy(),
        "parked-object-60": lambda: clip.parked().crossed_by(other, 0.6).noisy(),
        "parked-passer-by": lambda: clip.parked().passed_by(other, 0.7).noisy(),
        "object-30": lambda: clip.crossed_by(other, 0.3),
        "object-60": lambda: clip.crossed_by(other, 0.6),
        "bumper": lambda: clip.carrying(other, np.s_[int(0.88 * c.height) :, :]),
        "side-body": lambda: clip.carrying(other, np.s_[:, : c.width // 4]),
        "body": lambda: clip.carrying(other, low),
        "body-masked": lambda: clip.carrying(other, low).set(mask=f"{folder}/mask.png"),
        "black": lambda: clip.for_a_second(0),
        "noise": lambda: clip.for_a_second(np.random.default_rng(0).integers(0, 256, clip.images.shape)),
        "cover": lambda: clip.for_a_second(clip.showing(np.array([other] * COUNT)).noisy().images),
        "frozen": lambda: clip.for_a_second(clip.images[19]),
        "doubled": lambda: clip.showing(clip.images[np.arange(COUNT) // 2 * 2]),
        "cut": lambda: replace(whole.picked(np.r_[0:30, 130:160]), stamps=clip.stamps),
        "skipping": lambda: whole.picked(slice(None, None, 3 if height else 6)),
        "upside-down": lambda: over,
        "upside-down-told": lambda: over.set(image_rotation=180),
        "on-its-side": lambda: side,
        "on-its-side-told": lambda: side.set(image_rotation=90),
        "wide-strip": lambda: clip.cropped(c.width, c.width // 8),
        "tall-strip": lambda: clip.cropped(c.height // 3, c.height),
        "wrong-focal": lambda: replace(whole, camera=replace(c, fx=1.4 * c.fx, fy=1.4 * c.fy)),
        "pan-0.5": lambda: panning(clip, 0.5),
        "pan-0.1": lambda: panning(clip, 0.1),
    }


def report(name, clip, frames=None):
    odometry, flags, estimates = VisualOdometry(clip.camera, **clip.settings), Counter(), []
    for estimate in odometry.track_many(frames or zip(clip.images, clip.stamps)):
        estimates.append(estimate)
        flags["lost" if estimate.state == State.LOST else "warned" if odometry.status().warnings else ""] += 1
    poses = np.array([estimate.pose for estimate in estimates])
    turned = inverse(clip.truth[0]) @ clip.truth[-1]
    off = f"ends {np.degrees(angles(inverse(turned) @ poses[-1])):.2f} of {np.degrees(angles(turned)):.1f} degrees off"
    counts = f"{flags['lost']} lost and {flags['warned']} warned of {len(poses)}"
    print(f"{name:17} | {ate(poses, clip.truth[-len(poses) :], 'none'):.4f} m | {off} | {counts}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recording", type=Path)
    parser.add_argument("first", type=int)
    parser.add_argument("trials", nargs="*")
    args = parser.parse_args()
    recording = open_recording(args.recording, ReadOptions())
    stamps, images = map(np.array, zip(*islice(recording.frames(grey=True), args.first, args.first + 200)))
    truth = recording.ground_truth().at(stamps)[0]
    whole = Clip(images, stamps, truth, recording.camera, {"camera_height": recording.height})
    with tempfile.TemporaryDirectory() as folder:
        for name, make in trials(whole, folder).items():
            if name in args.trials or not args.trials:
                report(name, make())
    if "minute-still" in args.trials:
        noisy, random = whole.parked().noisy().images, np.random.default_rng(0)
        frames = ((noisy[i], n / 30) for n, i in enumerate(np.cumsum(random.integers(1, COUNT, 1800)) % COUNT))
        report("minute-still", replace(whole, truth=truth[[0] * 1800]), frames)


if __name__ == "__main__":
    main()
