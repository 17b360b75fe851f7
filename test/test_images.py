from dataclasses import replace

import cv2
import numpy as np
import pytest

from fvo_ros.errors import InputError
from fvo_ros.io import compose
from fvo_ros.io.images import ENCODINGS, decode_image

ORANGE, ORANGE_YUV = (230, 120, 30), (139, 71, 183)  # BT.601, video range
HEIGHT, WIDTH = 32, 48


def message(encoding, rows, *, padding=0, big=False, height=HEIGHT):
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder(">" if big else "<")).reshape(len(rows), -1)
    data = np.pad(rows.view(np.uint8), ((0, 0), (0, padding)), constant_values=255)
    blank = compose.image(0, "", np.zeros((height, WIDTH), np.uint8))
    return replace(blank, encoding=encoding, is_bigendian=int(big), step=data.shape[1], data=data.ravel())


def orange(encoding):
    """The rows that a driver sends for an orange wall."""
    name = {"8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16", "16uc4": "bgra16"}.get(encoding, encoding)
    y, u, v = ORANGE_YUV
    if name.startswith("nv"):
        colour = np.tile(
            [v, u] if name == "nv21" else [u, v], (HEIGHT * 2 if name == "nv24" else HEIGHT // 2, WIDTH // 2)
        )
        return np.vstack([np.full((HEIGHT, WIDTH), y), colour]).astype(np.uint8)
    if "yu" in name or name == "uyvy":
        return np.tile([u, y, v, y] if name in ("uyvy", "yuv422") else [y, u, y, v], (HEIGHT, WIDTH // 2)).astype(
            np.uint8
        )
    letters = name.removeprefix("bayer_").rstrip("168")
    samples = np.array([dict(zip("rgba", (*ORANGE, 7)))[letter] for letter in letters])
    bayer = name.startswith("bayer")
    rows = np.tile(samples.reshape(2, 2), (HEIGHT // 2, WIDTH // 2)) if bayer else np.tile(samples, (HEIGHT, WIDTH))
    return (rows * 257 - 100).astype(np.uint16) if name.endswith("16") else rows.astype(np.uint8)


@pytest.mark.parametrize("encoding", [name for name, (layout, *_) in ENCODINGS.items() if layout != "GRAY"])
@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("padding", [0, 5])
def test_every_colour_encoding_gives_the_same_colour_and_grey(encoding, big, padding):
    sent = message(encoding, orange(encoding), big=big, padding=0 if encoding == "nv24" else padding)
    colour, grey = decode_image(sent), decode_image(sent, grey=True)
    assert (colour.shape, grey.shape, colour.dtype, grey.dtype) == ((HEIGHT, WIDTH, 3), (HEIGHT, WIDTH), "u1", "u1")
    assert np.abs(colour.astype(int) - ORANGE).max() <= 2
    assert np.abs(grey - np.dot(ORANGE, [0.299, 0.587, 0.114])).max() <= 1.5


@pytest.mark.parametrize("encoding", ["mono8", "rgb8", "bgra8", "bayer_rggb8", "bayer_gbrg8", "yuv422"])
def test_random_pixels_agree_with_rosbags_image(encoding):
    oracle = pytest.importorskip("rosbags.image")
    pixels = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH * ENCODINGS[encoding][1]), np.uint8)
    sent = message(encoding, pixels)
    expected = oracle.message_to_cvimage(sent, "mono8" if encoding == "mono8" else "rgb8")
    np.testing.assert_array_equal(decode_image(sent), expected)


@pytest.mark.parametrize("encoding", ["mono16", "16UC1"])
@pytest.mark.parametrize("big", [False, True])
def test_twelve_bits_span_the_range_and_more_saturates(encoding, big):
    ramp = np.linspace(0, 4095, HEIGHT * WIDTH).round().reshape(HEIGHT, WIDTH).astype(np.uint16)
    decoded = decode_image(message(encoding, ramp, big=big, padding=3), bit_depth=12)
    np.testing.assert_allclose(decoded, ramp * (255 / 4095), atol=0.501)
    assert (decode_image(message(encoding, ramp + 4096, big=big), bit_depth=12) == 255).all()


def test_nv12_whose_step_counts_the_colour_plane():
    sent = message("nv12", orange("nv12"))
    np.testing.assert_array_equal(decode_image(replace(sent, step=WIDTH * 3 // 2)), decode_image(sent))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"encoding": "32FC1"}, "cannot read '32FC1'"),
        ({"data": np.zeros(100, np.uint8)}, "does not fit 100 bytes"),
        ({"data": np.zeros(0, np.uint8)}, "does not fit 0 bytes"),
        ({"step": WIDTH}, "in rows of 48"),
        ({"width": 100_000}, "past the limit"),
        ({"height": 0}, "too small"),
        ({"encoding": "yuyv", "width": 33}, "pairs"),
    ],
)
def test_a_bad_image_is_refused_by_name(change, words):
    with pytest.raises(InputError, match=words):
        decode_image(replace(message("rgb8", orange("rgb8")), **change))


def test_random_headers_decode_or_are_refused():
    random, decoded = np.random.default_rng(1), 0
    for _ in range(3000):
        width, height, step = (int(n) for n in (*random.integers(30, 38, 2), random.integers(30, 320)))
        data = random.integers(0, 256, step * height * random.integers(1, 7) // 2, np.uint8)
        fields = {"encoding": random.choice(list(ENCODINGS)), "width": width, "height": height, "step": step}
        try:
            image = decode_image(replace(message("rgb8", orange("rgb8")), data=data, **fields), grey=step % 2 == 0)
        except InputError:
            continue
        decoded += 1
        assert image.dtype == np.uint8 and np.abs(np.subtract(image.shape[:2], (height, width))).max() <= 1
    assert decoded > 500


def compressed(form, pixels, extension):
    data = cv2.imencode(extension, pixels)[1].ravel()
    return replace(compose.compressed_image(0, "", orange("bayer_rggb8")), format=form, data=data)


@pytest.mark.parametrize(
    ("form", "stored", "extension"),
    [
        ("jpeg", "bgr8", ".jpg"),
        ("rgb8; jpeg compressed bgr8", "bgr8", ".jpg"),
        ("rgb8; jpeg compressed rgb8", "rgb8", ".jpg"),
        ("bgra8; png compressed bgra8", "bgra8", ".png"),
        ("bgr16; png compressed bgr16", "bgr16", ".png"),
        ("bayer_grbg8; png compressed ", "bayer_grbg8", ".png"),
        ("", "bgr8", ".tiff"),
    ],
)
def test_compressed_images_keep_their_colour(form, stored, extension):
    sent = compressed(form, orange(stored).reshape(HEIGHT, WIDTH, -1), extension)
    assert np.abs(decode_image(sent).astype(int) - ORANGE).max() <= 2
    assert np.abs(decode_image(sent, grey=True) - np.dot(ORANGE, [0.299, 0.587, 0.114])).max() <= 2


@pytest.mark.filterwarnings("ignore:Image size")
def test_bad_compressed_images_are_refused():
    noise = np.random.default_rng(2).integers(0, 256, (64, 64, 3), np.uint8)
    for extension in ".jpg", ".png":
        sent = compressed(extension[1:], noise, extension)
        for kept in 0, 10, sent.data.size // 2:
            with pytest.raises(InputError, match="corrupt"):
                decode_image(replace(sent, data=sent.data[:kept]))
    # Webcams pad their frames.
    jpeg = compressed("jpeg", noise, ".jpg")
    np.testing.assert_array_equal(decode_image(replace(jpeg, data=np.pad(jpeg.data, (0, 99)))), decode_image(jpeg))
    with pytest.raises(InputError, match="depth"):
        decode_image(replace(sent, format="16UC1; compressedDepth png"))
    for side in 9000, 12000, 20000:
        huge = jpeg.data.tobytes().replace(b"\x08\x00\x40\x00\x40", b"\x08" + side.to_bytes(2, "big") * 2)
        with pytest.raises(InputError, match="past the limit"):
            decode_image(replace(jpeg, data=np.frombuffer(huge, np.uint8)))
