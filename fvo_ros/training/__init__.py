"""Rendered scenes, losses and the trainer."""
