"""Recordings, messages, calibration and trajectory files."""
