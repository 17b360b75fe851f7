"""The ROS 2 node, player and recorder: the only code that imports rclpy."""
