"""Lazy tensors. They are recorded in plain Python, so that torch.compile can trace them."""
