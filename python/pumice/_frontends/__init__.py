"""Readers of models, one for each format. Each of them ends in an ONNX graph for the compiler."""
