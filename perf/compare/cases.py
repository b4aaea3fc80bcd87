"""W1 to W6, with the names that the C++ suite gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch

POSITIONS = 8192
BASE = 10000.0
FACTORS = (1.0, 2.0, 4.0, 8.0)
EPSILON = 1e-6
LAYER_TOKENS = (1, 16, 64, 256, 1024, 8192, 32768)


@dataclass(frozen=True)
class Case:
    workload: str
    variant: str = ""
    job: Literal["gqa", "concat", "mla"] = "gqa"
    dtype: torch.dtype = torch.bfloat16
    tokens: int = 1
    q_heads: int = 32
    kv_heads: int = 8
    head_size: int = 128  # For MLA, of the part that does not rotate.
    rotary_dim: int = 128
    rotates: bool = True
    has_adapters: bool = False
    packed_qkv: bool = False
    cache: Literal["nhd", "hnd", "x-packed"] | None = None
    page_size: int = 16
    decode_length: int = 0  # If set: per-token angles and a block table, and k need not be stored.
    norm: bool = False
    fp8: bool = False

    @property
    def family(self) -> str:
        """The rows that differ only in their tokens."""
        length = f"len{self.decode_length}" if self.decode_length else ""
        parts = (self.workload, self.variant, length, f"H{self.q_heads}", f"D{self.head_size}")
        return "/".join(part for part in parts if part)

    @property
    def name(self) -> str:
        return f"{self.family}/T{self.tokens}"

    @property
    def bytes_touched(self) -> int:
        size, whole = self.dtype.itemsize, self.head_size + self.rotary_dim
        if self.job == "concat":
            return self.tokens * self.q_heads * (whole + self.head_size) * size
        if self.job == "mla":
            return self.tokens * (self.q_heads + 1) * 2 * whole * size
        q = self.q_heads * self.rotary_dim * size if self.rotates else 0
        if self.cache is None:
            return self.tokens * (q + self.kv_heads * self.rotary_dim * size)
        return self.tokens * (
            q + 2 * self.kv_heads * self.head_size * (size + (1 if self.fp8 else size))
        )


def _over(case: Case, tokens: tuple[int, ...]) -> Iterator[Case]:
    return (replace(case, tokens=count) for count in tokens)


def _decode() -> Iterator[Case]:
    for cache in ("hnd", "x-packed"):
        wide = Case(
            "W2",
            "plain" if cache == "hnd" else cache,
            dtype=torch.float16,
            tokens=16,
            q_heads=16,
            kv_heads=16,
            head_size=4096,
            rotary_dim=4096,
            cache=cache,
            page_size=64,
            decode_length=64,
        )
        yield from (replace(wide, decode_length=2**power) for power in range(7))
        usual = replace(wide, q_heads=32, kv_heads=32, head_size=128, rotary_dim=128, page_size=16)
        yield from _over(usual, (16, 64, 256, 1024))


def _layers() -> Iterator[Case]:
    rope = Case("W5", "rope", packed_qkv=True)
    for step in (
        rope,
        replace(rope, variant="rope+write", cache="nhd"),
        replace(rope, variant="norm+rope+write", cache="nhd", norm=True),
        replace(rope, variant="norm+rope+fp8", cache="nhd", norm=True, fp8=True),
    ):
        yield from _over(step, LAYER_TOKENS)
    for heads in (128, 16):
        mla = Case(
            "W6",
            job="mla",
            q_heads=heads,
            kv_heads=1,
            head_size=512,
            rotary_dim=64,
            cache="nhd",
            page_size=64,
        )
        yield from _over(mla, LAYER_TOKENS)


def all_cases() -> Iterator[Case]:
    yield Case("W1", dtype=torch.float32, tokens=8192, q_heads=8, rotary_dim=32, has_adapters=True)
    yield from _decode()
    # Tokens are flat, so batch x length gives these counts.
    for heads in (32, 48):
        yield from _over(
            Case("W3", q_heads=heads, kv_heads=heads, rotary_dim=32),
            tuple(64 << power for power in range(10)),
        )
    for heads in (128, 16):
        concat = Case("W4", job="concat", q_heads=heads, rotary_dim=64, rotates=False)
        yield from _over(concat, (2048, 4096, 8192, 16384, 32768))
    yield from _layers()
