"""The runtimes that run a network: onnxruntime, OpenVINO and torch."""
