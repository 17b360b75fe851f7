# One file for the odometry and for robot_localization's EKF, which then owns odom to base_link:
#   ros2 launch fvo_ros fvo.launch.py image:=/camera/image_raw params_file:=THIS_FILE
#   ros2 run robot_localization ekf_node --ros-args --params-file THIS_FILE
# Turn off the wheel driver's own TF as well.
fvo:
  ros__parameters:
    publish_tf: false
    planar: true
    # The filter reads the wheels below. Were they the camera's scale too, it would count them twice.
    wheel_odom_topic: ""

ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    publish_tf: true
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom
    # A pose bears its image's stamp, and so comes later than the wheels' of the same moment.
    smooth_lagged_data: true
    history_length: 0.5
    reset_on_time_jump: true

    # Rows: x y z, roll pitch yaw, their speeds, their rates, accelerations.
    # Only the twist is fused: the pose is its sum, and would be the same evidence again.
    odom0: /fvo/odom
    odom0_config: [false, false, false,
                   false, false, false,
                   true,  true,  false,
                   false, false, true,
                   false, false, false]
    odom0_queue_size: 10

    # The wheels: delete these lines if there are none, or if you set wheel_odom_topic.
    odom1: /odom
    odom1_config: [false, false, false,
                   false, false, false,
                   true,  true,  false,
                   false, false, true,
                   false, false, false]
    odom1_queue_size: 10
