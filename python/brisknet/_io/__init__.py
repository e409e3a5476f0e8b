"""Model files, ONNX and PyTorch."""
