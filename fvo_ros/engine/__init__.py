"""Runs tensor functions on TensorRT, PyTorch or ONNX Runtime. Knows nothing of odometry."""
