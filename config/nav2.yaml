# For a robot whose only odometry is the camera. Merge the Nav2 sections into your own Nav2 parameters, and run:
#   ros2 launch fvo_ros fvo.launch.py image:=/camera/image_raw params_file:=THIS_FILE
#   ros2 run twist_mux twist_mux --ros-args --params-file THIS_FILE
# The base must take its commands from twist_mux's cmd_vel_out, and stop when they cease: a lock sends no zero.
fvo:
  ros__parameters:
    publish_tf: true
    planar: true

bt_navigator:
  ros__parameters:
    robot_base_frame: base_link
    odom_topic: /fvo/odom

controller_server:
  ros__parameters:
    odom_topic: /fvo/odom

velocity_smoother:
  ros__parameters:
    odom_topic: /fvo/odom

local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      transform_tolerance: 0.3

# Nav2 ignores covariance, so it would drive on blind. The lock stops it, and leaves the joystick free.
twist_mux:
  ros__parameters:
    use_stamped: false  # true where Nav2 has enable_stamped_cmd_vel
    topics:
      navigation:
        topic: cmd_vel
        timeout: 0.5
        priority: 10
      joystick:
        topic: cmd_vel_joy
        timeout: 0.5
        priority: 100
    locks:
      odometry_lost:
        topic: /fvo/lost
        timeout: 0.5  # locks too if the node dies
        priority: 50
