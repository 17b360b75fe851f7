from dataclasses import replace

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from fvo_ros.camera import Camera
from fvo_ros.errors import InputError
from fvo_ros.frames import FrameTree
from fvo_ros.geometry import rigid
from fvo_ros.io import compose, messages

LENS = Camera(640, 480, 500.0, 510.0, 321.0, 239.0, (-0.3, 0.1, 0.001, 0.002, 0))
INFO = replace(compose.camera_info(0, "", LENS), p=np.array([450.0, 0, 315, -45, 0, 455, 236, 0, 0, 0, 1, 0]))


def test_raw_and_rectified_images_use_their_own_parts():
    assert messages.to_camera(INFO, rectified=False) == LENS
    assert messages.to_camera(INFO, rectified=True) == Camera(640, 480, 450, 455, 315, 236)
    assert messages.to_camera(replace(INFO, p=np.zeros(12)), rectified=True) == replace(LENS, distortion=())


def test_ros1_spells_the_fields_in_capitals():
    data = compose.TYPES.cdr_to_ros1(compose.serialise(INFO), INFO.__msgtype__)
    old = get_typestore(Stores.ROS1_NOETIC).deserialize_ros1(data, INFO.__msgtype__)
    assert messages.to_camera(old, rectified=False) == LENS


def test_a_binned_region_sees_each_ray_at_its_own_pixel():
    region = replace(INFO.roi, x_offset=100, y_offset=60, width=401, height=300)
    camera = messages.to_camera(replace(INFO, roi=region, binning_x=2, binning_y=3), rectified=False)
    assert (camera.width, camera.height) == (200, 100)
    # Binned pixel (10, 20) is the mean of the sensor's columns 120 to 121 and rows 120 to 122.
    np.testing.assert_allclose(camera.matrix @ np.linalg.solve(LENS.matrix, [120.5, 121, 1]), [10, 20, 1])


@pytest.mark.parametrize(
    ("model", "sent", "lens", "kept"),
    [
        ("equidistant", [0.1, 0.2, 0.3, 0.4, 0], "equidistant", (0.1, 0.2, 0.3, 0.4)),
        ("fisheye", [], "equidistant", (0, 0, 0, 0)),
        ("rational_polynomial", [0.1] * 8, "rational_polynomial", (0.1,) * 8),
        ("", [], "plumb_bob", ()),
        ("none", [0, 0, 0], "plumb_bob", ()),
    ],
)
def test_lenses_as_drivers_write_them(model, sent, lens, kept):
    camera = messages.to_camera(replace(INFO, distortion_model=model, d=np.array(sent, float)), rectified=False)
    assert (camera.lens, camera.distortion) == (lens, kept)


def test_all_zero_is_uncalibrated_and_nonsense_is_refused():
    for rectified in False, True:
        assert messages.to_camera(replace(INFO, k=np.zeros(9), p=np.zeros(12), width=0), rectified=rectified) is None
    for change in {"distortion_model": "double_sphere"}, {"k": np.full(9, np.nan)}, {"width": 0}, {"binning_x": 999}:
        with pytest.raises(InputError):
            messages.to_camera(replace(INFO, **change), rectified=False)


@pytest.mark.parametrize(
    ("topic", "info", "rectified"),
    [
        ("/image", "/camera_info", False),
        ("/camera/image_raw/compressed", "/camera/camera_info", False),
        ("/camera/infra1/image_rect_raw", "/camera/infra1/camera_info", True),
        ("/zed/rgb/rect/image", "/zed/rgb/rect/camera_info", True),
        ("/direct/corrected_image", "/direct/camera_info", False),
    ],
)
def test_topic_names(topic, info, rectified):
    assert (messages.camera_info_topic(topic), messages.is_rectified(topic)) == (info, rectified)


def test_stamps_and_poses_survive_the_round_trip():
    assert messages.split_seconds(1.9999999999) == (2, 0) and messages.split_seconds(1305031453.25)[1] == 250_000_000
    for rotation in Rotation.random(50, 0), Rotation.from_rotvec(np.pi * np.eye(3)):
        for pose, quaternion in zip(rigid(rotation.as_matrix(), [1, -2, 3]), rotation.as_quat()):
            position, orientation = messages.split_matrix(pose)
            assert {type(value) for value in position + orientation} == {float}
            assert abs(np.dot(orientation, quaternion)) == pytest.approx(1)
            np.testing.assert_allclose(messages.to_matrix(compose.pose_stamped(0, "", pose).pose), pose, atol=1e-9)


def test_a_transform_with_no_rotation_at_all_is_passed_over():
    tree, sent = FrameTree(), compose.transforms(0, [("base_link", "camera", np.eye(4))]).transforms[0]
    sent.transform.rotation.w = 0.0
    messages.add_transform(tree, sent, static=True)
    assert tree.lookup("base_link", "camera") is None
