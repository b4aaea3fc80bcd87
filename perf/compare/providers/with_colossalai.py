"""ColossalAI's Triton kernel, and its CUDA kernel if it was installed with BUILD_EXT=1."""

import functools
import importlib.util
from pathlib import Path
from types import ModuleType

from ..inputs import Inputs, Tokens
from . import Forms, Unsupported, as_it_is, require_store_k, require_usual


@functools.cache
def _load(pattern: str) -> ModuleType | None:
    """Loads one file of the package; importing all of it needs a whole training stack."""
    package = importlib.util.find_spec("colossalai")
    if package is None or package.origin is None:
        raise Unsupported("colossalai is not installed")
    for path in Path(package.origin).parent.glob(pattern):
        spec = importlib.util.spec_from_file_location(path.name.split(".")[0], path)
        if spec is not None and spec.loader is not None:
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    return None


def forms(inputs: Inputs) -> Forms:
    case = inputs.case
    require_usual(
        case,
        operation=("rope_and_cache",),
        angles=("per_token",),
        slots=("decode", "lockstep_decode"),
        cache=("hnd", "x_packed"),
        cache_dtype=("native",),
        norm=(False,),
        pairing=("half_split",),
        rotary_dim=(case.head_size,),
    )
    require_store_k(case, False)
    triton = _load("kernel/triton/no_pad_rotary_embedding.py")
    cuda = _load("_C/inference_ops_cuda*.so")
    is_packed, ways = case.cache == "x_packed", {}

    def arguments(t: Tokens) -> tuple[object, ...]:
        return t.q, t.k, t.v, t.cos, t.sin, inputs.cache.keys.storage, inputs.cache.values.storage

    if triton is not None:
        ways["Triton"] = as_it_is(
            lambda t: triton.decoding_fused_rotary_embedding(
                *arguments(t), t.block_table, t.lengths, is_packed
            )
        )
    if cuda is not None and is_packed:
        ways["CUDA"] = as_it_is(
            lambda t: cuda.rotary_embedding_and_cache_copy(
                *arguments(t), t.lengths, t.block_table, False
            )
        )
    return ways
