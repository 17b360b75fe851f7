<?xml version="1.0"?>
<package format="3">
  <name>fvo_ros</name>
  <version>0.1.0</version>
  <description>Real-time metric visual odometry from one camera</description>
  <maintainer email="fvo_ros@example.com">fvo_ros maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
