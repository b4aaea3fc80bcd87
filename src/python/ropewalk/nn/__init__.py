"""A differentiable rotation, and a patch that gives it to a model. Needs PyTorch."""

from ._patch import describe, patch, unpatch
from ._report import LayerReport, Report
from ._rotate import rotate

__all__ = ["LayerReport", "Report", "describe", "patch", "rotate", "unpatch"]
