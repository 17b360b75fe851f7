"""Decodes sensor_msgs/Image and CompressedImage, from rclpy or rosbags, without cv_bridge."""

import io
from typing import Any

import cv2
import numpy as np

from fvo_ros.camera import MAX_SIDE, check_image_size
from fvo_ros.errors import InputError

# OpenCV names a Bayer pattern by its second row, and ROS by its first.
_BAYER = {"rggb": "BayerBG", "bggr": "BayerRG", "gbrg": "BayerGR", "grbg": "BayerGB"}
# Each encoding's layout as OpenCV names it, samples a pixel (in the first plane), and bytes a sample.
ENCODINGS = {
    **{
        name.format(bits): (layout, samples, bits // 8)
        for bits in (8, 16)
        for layout, samples, names in (
            ("GRAY", 1, ("mono{}", "{}uc1")),
            ("RGB", 3, ("rgb{}",)),
            ("BGR", 3, ("bgr{}", "{}uc3")),
            ("RGBA", 4, ("rgba{}",)),
            ("BGRA", 4, ("bgra{}", "{}uc4")),
            *((layout, 1, (f"bayer_{pattern}{{}}",)) for pattern, layout in _BAYER.items()),
        )
        for name in names
    },
    **dict.fromkeys(("yuv422", "uyvy"), ("UYVY", 2, 1)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("YUY2", 2, 1)),
    **{name: (name.upper(), 1, 1) for name in ("nv12", "nv21", "nv24")},
}


def decode_image(message: Any, *, grey: bool = False, bit_depth: int = 16) -> np.ndarray:
    """8-bit pixels: (H, W) if the message is grey or `grey` is asked for, else (H, W, 3) RGB.

    `bit_depth` is how many bits of a 16-bit sample are in use. The result may share the message's memory.
    """
    pixels, layout = _unpack(message) if hasattr(message, "encoding") else _decompress(message, grey)
    if pixels.dtype.itemsize == 2:
        # OpenCV takes neither the other byte order nor rows of an odd length.
        pixels = cv2.convertScaleAbs(np.ascontiguousarray(pixels, np.uint16), alpha=255 / (2**bit_depth - 1))
    if layout in ("UYVY", "YUY2", "NV12", "NV21"):
        if not grey:
            return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{layout}"))
        luma = pixels[: len(pixels) * 2 // 3] if pixels.ndim == 2 else cv2.extractChannel(pixels, int(layout == "UYVY"))
        return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)  # video's range is 16 to 235
    target = "GRAY" if grey else "RGB"
    return pixels if layout in ("GRAY", target) else cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{layout}2{target}"))


def _unpack(message: Any) -> tuple[np.ndarray, str]:
    name, width, height, step = message.encoding, int(message.width), int(message.height), int(message.step)
    if name.lower() not in ENCODINGS:
        raise InputError(f"cannot read {name!r} images: give a mono, RGB, BGR, Bayer, YUV 4:2:2 or NV12/21/24 topic")
    check_image_size(width, height)
    layout, samples, size = ENCODINGS[name.lower()]
    if (layout in ("UYVY", "YUY2") and width % 2) or (layout in ("NV12", "NV21") and (width % 2 or height % 2)):
        raise InputError(f"a {name} image cannot be {width}x{height}: its pixels come in pairs")
    data = np.frombuffer(message.data, np.uint8)
    rows = {"NV12": height * 3 // 2, "NV21": height * 3 // 2, "NV24": height * 3}.get(layout, height)
    if step * height == width * rows and rows != height:
        step = width  # some drivers count the colour plane into the step
    if step < width * samples * size or data.size < step * rows:
        raise InputError(f"a {width}x{height} {name} image does not fit {data.size} bytes in rows of {step}")
    if layout == "NV24":
        # OpenCV reads no 4:4:4 planes, so keep one colour sample in four.
        width, height = width // 2 * 2, height // 2 * 2
        luma, colour = np.split(data[: step * rows], [step * rows // 3])
        colour = colour.reshape(-1, step, 2)[:height:2, :width:2].reshape(-1, width)
        return np.vstack([luma.reshape(-1, step)[:height, :width], colour]), "NV12"
    sample = np.dtype(f"{'>' if message.is_bigendian else '<'}u{size}")
    pixels = np.ndarray((rows, width, samples), sample, data, strides=(step, samples * size, size))
    return (pixels[..., 0] if samples == 1 else pixels), layout


def _decompress(message: Any, grey: bool) -> tuple[np.ndarray, str]:
    from PIL import Image

    # image_transport writes "<the camera's encoding>; <codec> compressed <the channels' order>".
    source, _, codec = message.format.lower().partition(";")
    if "compresseddepth" in codec:
        raise InputError("these are depth images: give the camera's colour or grey topic")
    data = np.frombuffer(message.data, np.uint8)
    try:
        # The header alone, so that an oversized image is refused before it is unpacked.
        check_image_size(*Image.open(io.BytesIO(data.data), formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")).size)
    except Image.DecompressionBombError as error:
        raise InputError(f"an image is past the limit of {MAX_SIDE} pixels a side: scale it down") from error
    except (OSError, ValueError) as error:
        raise InputError(f"a {message.format!r} image is corrupt, or not JPEG, PNG, TIFF, WebP, BMP or PPM") from error
    swapped = "compressed rgb" in codec
    colour = cv2.IMREAD_GRAYSCALE if grey and not swapped else cv2.IMREAD_ANYCOLOR
    pixels = cv2.imdecode(data, colour | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None or pixels.dtype.kind != "u":
        raise InputError(f"a {message.format!r} image is corrupt or cut short")
    if pixels.ndim == 3:
        return pixels, "RGB" if swapped else "BGR"
    return pixels, ENCODINGS[source][0] if source.startswith("bayer") and source in ENCODINGS else "GRAY"
