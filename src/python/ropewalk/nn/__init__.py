"""A differentiable rotation, and a patch that gives it to a transformers model. Needs PyTorch."""

from ._patch import patch
from ._rotate import rotate

__all__ = ["patch", "rotate"]
