"""Opening, reading and editing ONNX models."""
