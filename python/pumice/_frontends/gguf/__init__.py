"""Reads GGUF files. They hold weights but no graph, which comes from the code of Transformers."""
