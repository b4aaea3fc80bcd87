"""SGLang's concat. Its RoPE is FlashInfer's or vLLM's."""

import sgl_kernel

from ..inputs import Inputs
from . import Forms, Unsupported, as_it_is


def forms(inputs: Inputs) -> Forms:
    if inputs.case.job != "concat" or inputs.case.q_heads != 128:
        raise Unsupported("only its concat is its own, and takes 128 heads only")
    return {"concat": as_it_is(lambda t: sgl_kernel.concat_mla_k(t.whole, t.nope, t.q))}
