"""What users pickled: Ropes of every kind, and a patched model."""

from typing import Any

import ropewalk as rw
import torch
from operands import Operands
from torch import Tensor

_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_FACTS = (
    *("frequencies", "magnitude", "pairing", "axis_map", "rotates"),
    *("head_size", "max_positions", "softmax_factor"),
)


def make_ropes() -> dict[str, rw.Rope]:
    def of(model_type: str, layer: int = 0, **keys: object) -> rw.Rope:
        return rw.Rope.from_config({"model_type": model_type, **keys}, layer=layer)

    return {
        "plain": rw.Rope([0.5, 0.25], magnitude=2),
        "adapters": rw.Rope(rw.make_frequencies(8), pairing="interleaved", linear_factors=[1, 4]),
        "grid": rw.Rope.for_grid([4, 8], 100),
        "partial": of("phi", head_dim=16, max_position_embeddings=256),
        "latent": of("deepseek_v3", qk_rope_head_dim=8, rope_scaling=_YARN | {"mscale_all_dim": 1}),
        "mrope": of(
            "qwen2_vl",
            hidden_size=16,
            num_attention_heads=1,
            rope_scaling={"mrope_section": [2, 3, 3]},
        ),
        "unrotated": of("smollm3", 3, head_dim=8),
    }


def facts_of(rope: rw.Rope) -> list[object]:
    return [getattr(rope, name) for name in _FACTS]


def rotated_by(name: str, rope: rw.Rope, operands: Operands) -> Tensor:
    q = operands.noise("q", torch.float32, 3, 2, rope.head_size or rope.rotary_dim)
    axes = () if rope.axis_map is None else (max(rope.axis_map) + 1,)
    adapters = operands.exactly([1, 0, 1]) if name == "adapters" else None
    rw.apply_rope(q, None, rope.angles(operands.below("ids", 200, *axes, 3), adapters=adapters))
    return q


def make_patched_model() -> Any:
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 4, "head_dim": 8, "vocab_size": 11}
    counts = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.AutoConfig.for_model("qwen3", **sizes, **counts)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        parameter.data = 2 * Operands().noise(name, torch.float32, *parameter.shape)
    return rw.nn.patch(model.eval())


def logits_of(model: Any, operands: Operands) -> Tensor:
    logits: Tensor = model.to(operands.device)(operands.below("ids", 11, 1, 6)).logits
    return logits.detach()
