import cv2
import numpy as np
import pytest

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError, SettingsError
from fvo_ros.model.spec import SPECS
from fvo_ros.preprocess import Preprocessor, eight_bit, read_mask

LENSES = {
    "pinhole": ((), "plumb_bob"),
    "barrel": ((-0.28, 0.07, 0.001, -0.002, 0), "plumb_bob"),
    "rational": ((0.5, -0.1, 0.001, 0, 0.01, 0.8, 0.02, 0), "rational_polynomial"),
    "fisheye": ((0.01, -0.02, 0.005, 0), "equidistant"),
}


def photograph(camera, ray):
    """A blob where OpenCV projects the ray."""
    project = cv2.fisheye.projectPoints if camera.lens == "equidistant" else cv2.projectPoints
    lens = np.array(camera.distortion or [0.0] * 4)
    u, v = project(np.array([[ray]]), np.zeros(3), np.zeros(3), camera.matrix, lens)[0].ravel()
    x, y = ((np.arange(n) - at) * 80 / camera.width for n, at in ((camera.width, u), (camera.height, v)))
    return (255 * np.outer(np.exp(-y * y), np.exp(-x * x))).round().astype(np.uint8)


@pytest.mark.parametrize("lens", LENSES)
@pytest.mark.parametrize(
    ("width", "height", "rotation"),
    [
        (320, 240, 0),
        (752, 480, 90),
        (1281, 721, 180),
        (3840, 2160, 270),
        (640, 480, 20),
        (800, 600, 335),
        (480, 480, 130),
    ],
)
def test_a_ray_lands_where_the_prepared_camera_says(lens, width, height, rotation):
    camera = Camera(width, height, 0.6 * width, 0.61 * width, 0.48 * width, 0.53 * height, *LENSES[lens])
    ray, prepare = np.array([0.35, -0.2, 1]), Preprocessor(SPECS["small"], camera, rotation)
    moments = cv2.moments(prepare(photograph(camera, ray))[..., 0])
    wanted = prepare.camera.matrix @ prepare.camera_from_upright[:3, :3].T @ ray
    assert np.allclose([moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]], wanted[:2], atol=0.08)


@pytest.mark.parametrize("size", [(640, 480), (1241, 376), (480, 854)])
@pytest.mark.parametrize("rotation", [0, 12, 45, 90, 200, 315])
def test_a_levelled_view_has_no_empty_corner_and_knows_how_the_rows_follow(size, rotation):
    prepare = Preprocessor(SPECS["small"], Camera.from_field_of_view(*size, 70), rotation)
    ramp = np.repeat(np.linspace(0, 255, size[1]).round().astype(np.uint8)[:, None], size[0], 1)
    rows = prepare(ramp)[..., 0].astype(float)
    slope = np.array([np.diff(rows, axis=1).mean(), np.diff(rows, axis=0).mean()])
    assert prepare.scan == pytest.approx(slope / np.linalg.norm(slope), abs=0.01)
    assert np.ptp(rows - np.indices(rows.shape)[::-1].transpose(1, 2, 0) @ slope) < 3


@pytest.mark.parametrize("size", [(320, 240), (640, 360), (640, 480), (1241, 376), (1920, 1080), (2400, 200)])
def test_shrinking_averages_noise_away_as_a_box_filter_does(size):
    noise = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    prepared = Preprocessor(SPECS["small"], Camera(*size, 500, 500, 100, 100))(noise)
    assert prepared.std() == pytest.approx(cv2.resize(noise, (224, 224), interpolation=cv2.INTER_AREA).std(), rel=0.35)


def test_a_calibration_is_rescaled_but_not_reshaped():
    camera = Camera(640, 480, 500, 510, 319.5, 239.5)
    assert camera.fitted_to(320, 240) == Camera(320, 240, 250, 255, 159.5, 119.5)
    with pytest.raises(InputError, match="640x480 images and these are 1280x720"):
        camera.fitted_to(1280, 720)


def test_sixteen_bits_and_alpha_become_plain_images():
    assert eight_bit(np.full((40, 40, 1), 4095, np.uint16), 12).tolist() == [[255] * 40] * 40
    assert eight_bit(np.full((40, 40, 4), [1, 2, 3, 4], np.uint8), 16)[0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((3, 48, 64), np.uint8), "shape"),
        (np.zeros((48, 64)), "float64"),
        (np.zeros((8, 8), np.uint8), "too small"),
        (np.broadcast_to(np.uint8(0), (9000, 90000)), "limit of 8192"),
    ],
)
def test_what_is_no_image_is_refused_by_name(image, cause):
    with pytest.raises(InputError, match=cause):
        eight_bit(image, 16)


@pytest.mark.parametrize("model", ["small", "paper"])
@pytest.mark.parametrize("white", [np.uint8(255), np.uint8(1), np.uint16(1), np.uint16(65535)])
def test_nothing_under_a_mask_reaches_the_model(tmp_path, model, white):
    cv2.imwrite(str(tmp_path / "mask.png"), np.repeat([white, 0 * white], [160, 80])[:, None].repeat(320, 1))
    prepare = Preprocessor(
        SPECS[model], Camera.from_field_of_view(640, 480, 70), 0, read_mask(str(tmp_path / "mask.png"))
    )
    image, other = np.random.default_rng(0).integers(0, 256, (2, 480, 640, 3), np.uint8)
    assert not np.array_equal(prepare(image)[:100], prepare(other)[:100])
    other[:320] = image[:320]
    assert np.array_equal(prepare(image), prepare(other))


def test_a_missing_or_black_mask_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="not an image"):
        read_mask(str(tmp_path / "mask.png"))
    cv2.imwrite(str(tmp_path / "mask.png"), np.zeros((48, 64), np.uint8))
    with pytest.raises(SettingsError, match="black marks the robot"):
        read_mask(str(tmp_path / "mask.png"))
