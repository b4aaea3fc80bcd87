"""Other engines' functions, with their argument order, shapes and side effects."""

from . import colossalai, flashinfer, sglang, vllm

__all__ = ["colossalai", "flashinfer", "sglang", "vllm"]
