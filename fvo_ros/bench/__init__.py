"""Replays recordings, scores the poses and writes reports."""
