"""The one-file model: its card, its weights, foreign ONNX layouts and the bundled models."""
