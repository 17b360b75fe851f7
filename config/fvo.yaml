# Every parameter of the node, at its default. Copy it, keep what you change, and give it as params_file:=FILE.
# ROS wants all numbers of a list written alike: 0.0, not 0.
/**:
  ros__parameters:
    # small, calfvo-croco, calfvo-dinov2, or the path of a model file
    model: small

    # auto takes the fastest that is installed
    engine: auto  # auto, tensorrt, torch, onnxruntime

    # auto is the fastest that agrees with float32 for this model
    precision: auto  # auto, float32, float16, int8

    # CPU threads for the networks; 0 chooses
    threads: 0  # 0 to 256

    # metres above the ground, on a ground vehicle: makes the scale metric; 0 is unknown
    camera_height: 0.0  # 0 to 1000

    # factor on the model's translations, as fvo bench fits it; 0 is none
    scale: 0.0  # 0 to 1000

    # frames between windows; more is cheaper and less accurate
    window_step: 1  # 1 to 7

    # degrees clockwise that turn the image upright; -1 takes them from the mount
    image_rotation: -1  # -1 to 359

    # image file, black where the camera sees the robot; small finds most bodies by itself
    mask: ''

    # bits in use in 16-bit images
    bit_depth: 16  # 8 to 16

    # what a run of identical frames means: a frozen driver, or a still camera in a noise-free simulator
    identical_frames: auto  # auto, frozen, still

    # seconds without a frame after which the window restarts
    max_gap: 1.0  # 0.05 to 3600

    # the fixed frame that poses are given in
    odom_frame: odom

    # the robot's frame; empty for a bare camera that has no mount in TF
    base_frame: base_link

    # send odom_frame to base_frame on /tf, unless something else does
    publish_tf: true

    # send base_frame to odom_frame instead, which suits a base with a parent
    invert_odom_tf: false

    # x, y, z, roll, pitch, yaw of the base at the start and after a reset
    initial_pose: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0]  # -1e+07 to 1e+07

    # keep the base in the plane it starts in: for wheeled robots on a flat floor
    planar: false

    # the axes of the images' frame: optical is z forward, body is x forward
    camera_axes: auto  # auto, optical, body

    # the part of CameraInfo that fits the images; auto goes by the topic's name, none ignores CameraInfo
    calibration: auto  # auto, raw, rectified, none

    # auto takes raw images if they are published, else compressed
    image_transport: auto  # auto, raw, compressed

    # auto is reliable whenever every publisher is
    image_qos: auto  # auto, reliable, best_effort

    # nav_msgs/Odometry whose twist gives the scale; empty is none
    wheel_odom_topic: ''

    # seconds without a pose after which the node is lost
    frame_timeout: 0.5  # 0.05 to 3600

    # poses kept in ~/path, up to ten a second; 0 keeps none
    path_max_size: 1024  # 0 to 100000
