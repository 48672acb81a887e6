"""Reductions whose rows and columns are spread over the ranks of torch.distributed."""

from kernfold.distributed._genred import Genred

__all__ = ["Genred"]

Genred.__module__ = __name__
