"""The parts of the backend for `torch.compile`."""
