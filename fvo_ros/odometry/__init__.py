"""Frames in, poses out. Free of ROS."""
