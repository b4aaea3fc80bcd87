"""Other engines' functions, with their argument order, shapes and side effects.

Each overlaps its launch if its original does, whatever ropewalk's default is.
"""

from . import colossalai, flashinfer, sglang, vllm

__all__ = ["colossalai", "flashinfer", "sglang", "vllm"]
