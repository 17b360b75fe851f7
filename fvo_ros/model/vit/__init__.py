"""The full-size models: a frozen vision transformer under a wide time-space decoder."""
