"""Calibration files: ROS, Kalibr, EuRoC, OpenCV (YAML, XML, JSON), ORB-SLAM and KITTI."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import yaml

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.geometry import inverse, rigid
from fvo_ros.io.messages import is_rectified
from fvo_ros.io.tables import read_text

MAX_BYTES = 1 << 20
Size = Callable[[], tuple[int, int]]
_LENSES = {"radtan": "plumb_bob", "radial-tangential": "plumb_bob", "none": "plumb_bob", "": "plumb_bob"}
_LENSES |= {"equi": "equidistant", "fisheye": "equidistant", "kannalabrandt8": "equidistant", "pinhole": "plumb_bob"}


class Calibration(NamedTuple):
    camera: Camera
    body_from_camera: np.ndarray | None = None  # where the file places the camera on an IMU's body


def read_yaml(path: Path, loader: Any = yaml.BaseLoader) -> dict[str, Any]:
    """The first document's mapping. The default loader leaves every value text, and ignores OpenCV's tags."""
    text = re.sub(r"(?m)^%YAML.*", "", read_text(path, MAX_BYTES)).expandtabs(2)
    try:
        document = next(yaml.load_all(text, loader), None)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold lines of the form 'name: value'")
    return document


def _key(name: str) -> str:
    return re.sub(r"^camera1?\.|_", "", name.lower())


def _pick(entries: dict[str, Any], *names: str) -> Any:
    return next((entries[_key(name)] for name in names if _key(name) in entries), None)


def _numbers(value: Any) -> list[float]:
    """From a list, a list of rows, a mapping with `data`, or text."""
    if isinstance(value, dict):
        value = value["data"]
    if isinstance(value, str):
        value = value.replace(",", " ").split()
    return [float(cell) for row in (value or [])[:16] for cell in (row[:16] if isinstance(row, list) else [row])]


def _unsized(matrix: list[float], size: Size, *lens: Any) -> Camera:
    camera = Camera.from_matrix(*size(), matrix, *lens)
    if abs(camera.cx / camera.width - 0.5) > 0.15 or abs(camera.cy / camera.height - 0.5) > 0.15:
        raise InputError(
            f"it names no image size, and its centre ({camera.cx:.0f}, {camera.cy:.0f}) does not suit these "
            f"{camera.width}x{camera.height} images: give a file with image_width and image_height"
        )
    return camera


def _kitti(entries: dict[str, Any], size: Size, index: int) -> Calibration:
    projection = np.reshape(_numbers(_pick(entries, f"P{index}", f"P_rect_0{index}")), (3, 4))
    # KITTI's poses are camera 0's, and the last column holds this camera's offset from it.
    offset = -np.linalg.solve(projection[:, :3], projection[:, 3])
    return Calibration(_unsized(projection.ravel().tolist(), size), rigid(np.eye(3), offset))


def _from_entries(entries: dict[str, Any], size: Size, rectified: bool) -> Calibration:
    distortion = _numbers(_pick(entries, "distortion_coefficients", "distortion_coeffs", "dist_coeffs", "dist", "d"))
    lens = (_pick(entries, "distortion_model", "type") or "").lower()
    lens = "equidistant" if _pick(entries, "fisheye_model") == "1" else _LENSES.get(lens, lens)
    if lens == "plumb_bob" and len(distortion) > 5:
        lens = "rational_polynomial"
    if (model := _pick(entries, "camera_model") or "pinhole") != "pinhole":
        raise InputError(f"the camera model {model!r} is not supported: calibrate as pinhole, radtan or equidistant")
    if "intrinsics" in entries or "fx" in entries:
        fx, fy, cx, cy = _numbers(entries.get("intrinsics") or [entries[name] for name in ("fx", "fy", "cx", "cy")])
        matrix = [fx, 0, cx, 0, fy, cy, 0, 0, 1]
        if "k1" in entries:
            names = ("k1", "k2", "k3", "k4") if lens == "equidistant" else ("k1", "k2", "p1", "p2", "k3")
            distortion = [float(entries.get(name, 0)) for name in names]
    elif rectified and (matrix := _numbers(_pick(entries, "projection_matrix", "p"))):
        distortion, lens = [], "plumb_bob"
    else:
        matrix = _numbers(_pick(entries, "camera_matrix", "k", "mtx"))
        if len(matrix) != 9 or matrix[6:] != [0, 0, 1]:
            raise InputError("it needs a camera_matrix of 9 numbers that end in 0, 0, 1, or intrinsics")
    sides = _pick(entries, "image_width", "width"), _pick(entries, "image_height", "height")
    if stated := _numbers(list(sides) if all(sides) else _pick(entries, "resolution", "image_size")):
        width, height = map(int, stated)
        camera = Camera.from_matrix(width, height, matrix, distortion, lens)
    else:
        camera = _unsized(matrix, size, distortion, lens)
    if mounted := _numbers(_pick(entries, "T_BS")):
        return Calibration(camera, np.reshape(mounted, (4, 4)))
    if mounted := _numbers(_pick(entries, "T_cam_imu")):
        return Calibration(camera, inverse(np.reshape(mounted, (4, 4))))
    return Calibration(camera)


def read_calibration(path: Path, size: Size, source: str = "") -> Calibration:
    """`size` gives the images' width and height, for a file that names none.

    `source` is the images' topic or folder, which picks among the cameras of a Kalibr or KITTI file.
    """
    try:
        if path.suffix.lower() == ".xml":
            root = ElementTree.fromstring(read_text(path, MAX_BYTES).strip())
            entries: dict[str, Any] = {node.tag: node.findtext("data", node.text or "").strip() for node in root}
        else:
            entries = read_yaml(path)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    try:
        if "cam0" in entries:
            named = [camera for camera in entries.values() if source.startswith(camera.get("rostopic") or "\0")]
            if not named and "cam1" in entries and source not in entries and source.startswith("/"):
                raise InputError(f"none of its cameras has the rostopic {source}: keep only the right one, as cam0")
            entries = named[0] if named else entries.get(source, entries["cam0"])
        entries = {_key(name): value for name, value in entries.items()}
        if _pick(entries, "P0", "P_rect_00"):
            index = re.fullmatch(r"image_0?([0-3])", source)
            return _kitti(entries, size, int(index[1]) if index else 0)
        return _from_entries(entries, size, is_rectified(source))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a ROS, Kalibr, EuRoC, OpenCV or KITTI calibration: {cause}") from None
