"""Inputs that are the same on every machine and with every version of PyTorch."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

ELEMENTS = {
    "float16": torch.float16,
    "bfloat16": torch.bfloat16,
    "float32": torch.float32,
    "float64": torch.float64,
}


def _words(name: str, count: int) -> Tensor:
    """A hash stands in for a random generator, whose sequence no standard fixes."""
    hashed = hashlib.shake_128(name.encode()).digest(4 * count)
    return torch.from_numpy(np.frombuffer(hashed, "<u4").astype(np.int64))


def as_bytes(x: Tensor) -> bytes:
    """The elements in index order, whatever the strides."""
    dense = torch.empty(x.shape, dtype=x.dtype).copy_(x)
    return dense.flatten().view(torch.uint8).numpy().tobytes()


def digest(*results: Tensor) -> str:
    return hashlib.sha256(b"".join(map(as_bytes, results))).hexdigest()[:16]


@dataclass(frozen=True)
class Operands:
    """Makes a call's tensors. Their values depend on their name and shape, not on these fields."""

    device: str = "cpu"
    layout_left: bool = False

    def place(self, x: Tensor) -> Tensor:
        x = x.to(self.device)
        backwards = list(reversed(range(x.dim())))
        return x.permute(backwards).contiguous().permute(backwards) if self.layout_left else x

    def noise(self, name: str, dtype: torch.dtype, *shape: int) -> Tensor:
        """Between -1 and 1, over enough octaves to reach fp8's subnormals."""
        words = _words(name, math.prod(shape))
        values = (words.double() / 2**31 - 1) / torch.tensor([1, 2, 16, 512])[words % 4]
        # Whether a double is rounded to 16 bits in one step or two depends on the platform.
        values = values if dtype == torch.float64 else values.float()
        return self.place(values.to(dtype).reshape(shape))

    def blank(self, dtype: torch.dtype, *shape: int) -> Tensor:
        return self.place(torch.ones(shape).to(dtype))

    def below(self, name: str, limit: int, *shape: int) -> Tensor:
        return (_words(name, math.prod(shape)) % limit).reshape(shape).to(self.device)

    def distinct(self, name: str, limit: int, count: int) -> Tensor:
        return _words(name, limit).argsort(stable=True)[:count].to(self.device)

    def exactly(self, values: object, dtype: torch.dtype = torch.int32) -> Tensor:
        return torch.tensor(values, dtype=dtype, device=self.device)
