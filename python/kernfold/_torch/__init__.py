"""PyTorch's routes to the core. Nothing imports this package until a tensor is seen."""
