"""Runs exported models. The TFLite and ONNX paths never import TensorFlow."""
