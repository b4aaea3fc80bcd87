"""Every operation, as a function of named tensors, so that a test can replace each in turn."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature

import ropewalk as rw
import torch

ROPE = rw.Rope(rw.make_frequencies(8))
LORA = rw.Rope(ROPE.frequencies, linear_factors=[1, 2])
FP8 = torch.float8_e4m3fn


def tensors():
    """Always the same values. Each is a slice, which does not start where its storage does."""
    generator = torch.Generator("cpu").manual_seed(0)

    def noise(*shape):
        return torch.rand(shape, generator=generator, device="cpu") + 0.5

    values = {
        **{name: noise(3, 2, 8) for name in ("q", "k", "v", "q_out", "k_out", "nope")},
        **{name: noise(3, 1, 8) for name in ("k_rope", "k_rope_out", "latent")},
        **{name: noise(2, 4, 2, 8) for name in ("keys", "values")},
        **{name: noise(2, 4, 2, 8).to(FP8) for name in ("keys8", "values8")},
        **{name: noise(3, 4) for name in ("cos", "sin")},
        **{name: noise(8) for name in ("q_weight", "k_weight")},
        **{name: noise(2) for name in ("k_scale", "v_scale", "q_scale")},
        "q8": noise(3, 2, 8).to(FP8),
        **{name: noise(3, 2, 8) for name in ("v_out", "x", "x_out")},
        **{name: noise(3, 2) for name in ("q_scales", "factors")},
        **{name: noise(3) for name in ("q_sums", "k_sums")},
        "whole": noise(3, 2, 16),
        "entries": noise(2, 4, 16),
        "table": noise(12, 8),
        "positions": torch.tensor([1, 5, 9]),
        "offsets": torch.tensor([0, 1, 1]),
        "bounds": torch.tensor([0, 1, 3]),
        "starts": torch.tensor([2, 1]),
        "slots": torch.tensor([6, 0, 3]),
        "pages": torch.tensor([[1], [0]]),
        "lengths": torch.tensor([3, 3]),
        "indptr": torch.tensor([0, 1, 2]),
        "indices": torch.tensor([1, 0]),
        "sources": torch.tensor([1]),
        "targets": torch.tensor([0]),
    }
    device = torch.get_default_device()
    return {name: torch.stack([x, x]).to(device)[1] for name, x in values.items()}


def rotate(q, k, positions, offsets):
    rw.apply_rope(q, k, LORA.angles(positions, adapters=offsets))


def rotate_into(q, k, cos, sin, q8, q_scale, k_out):
    rw.apply_rope(q, k, rw.token_angles(cos, sin), q_out=q8, q_scale=q_scale, k_out=k_out)


def normalise(q, k, q_weight, k_weight, q_out):
    rw.apply_rms_norm(q, k, rw.RmsNorm(q_weight), rw.RmsNorm(k_weight), q_out=q_out)


def write(k, v, keys8, values8, k_scale, v_scale, pages, lengths, bounds):
    cache = rw.paged_cache(rw.nhd_pages(keys8, k_scale), rw.nhd_pages(values8, v_scale))
    rw.write_kv_cache(k, v, cache, rw.BlockTable(pages, lengths, bounds))


def write_keys(k, keys, indptr, indices, lengths, bounds):
    lists = rw.PageLists(indptr, indices, lengths, bounds)
    rw.write_kv_cache(k, None, rw.paged_cache(rw.nhd_pages(keys)), lists)


def copy(keys, values, sources, targets):
    rw.copy_pages(rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values)), sources, targets)


def gather(k, v, keys, values, slots):
    rw.gather_kv_cache(k, v, rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values)), slots)


def fused(q, k, v, table, positions, keys, values, slots, store_k=True):
    cache = rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values))
    rw.rope_and_cache(q, k, v, rw.table_angles(table, positions), cache, slots, store_k=store_k)


def fused_keeping_k(q, k, v, table, positions, keys, values, slots):
    fused(q, k, v, table, positions, keys, values, slots, store_k=False)


def fused_with_outputs(q, k, v, positions, keys, values, slots, q8, q_scales, factors, v_out):
    cache = rw.with_hadamard(rw.paged_cache(rw.nhd_pages(keys), rw.nhd_pages(values)), 8, 4)
    q_out = rw.quantised(q8, q_scales, rw.formats.vllm_fp8, factors, 0.5)
    rw.rope_and_cache(q, k, v, ROPE.angles(positions), cache, slots, q_out=q_out, v_out=v_out)


def transform(x, x_out):
    rw.apply_hadamard(x, 4, x_out=x_out)


def add_up(q, k, q_sums, k_sums):
    rw.sum_squares(q, k, q_sums, k_sums)


def normalise_by_sums(q, q_sums):
    rw.apply_rms_norm(q, None, rw.RmsNorm(across_heads=True, sums=q_sums, total_width=32))


def concat_k(whole, nope, k_rope, bounds, starts):
    rw.concat_mla_k(whole, nope, k_rope, ROPE.angles(rw.RaggedPositions(bounds, starts)))


def concat_q(whole, nope, q):
    rw.concat_mla_q(whole, nope, q)


def mla(whole, nope, q, k_rope, latent, positions, entries, slots, k_rope_out):
    angles, cache = ROPE.angles(positions), rw.mla_cache(entries, 8)
    rw.rope_and_cache_mla(
        whole, nope, q, k_rope, latent, angles, cache, slots, k_rope_out=k_rope_out
    )


def mla_keeping_k(whole, nope, q, k_rope, latent, positions, entries, slots):
    angles, cache = ROPE.angles(positions), rw.mla_cache(entries, 8)
    rw.rope_and_cache_mla(whole, nope, q, k_rope, latent, angles, cache, slots, store_k=False)


@dataclass
class Call:
    function: Callable[..., None]
    written: set[str]

    def arguments(self):
        every = tensors()
        return {name: every[name] for name in signature(self.function).parameters if name in every}

    def results(self):
        arguments = self.arguments()
        self.function(**arguments)
        return arguments

    def __str__(self):
        return self.function.__name__


CALLS = [
    Call(rotate, {"q", "k"}),
    Call(rotate_into, {"q8", "k_out"}),
    Call(normalise, {"q_out", "k"}),
    Call(write, {"keys8", "values8"}),
    Call(write_keys, {"keys"}),
    Call(copy, {"keys", "values"}),
    Call(gather, {"k", "v"}),
    Call(fused, {"q", "k", "keys", "values"}),
    Call(fused_keeping_k, {"q", "keys", "values"}),
    Call(fused_with_outputs, {"q8", "q_scales", "k", "v_out", "keys", "values"}),
    Call(transform, {"x_out"}),
    Call(add_up, {"q_sums", "k_sums"}),
    Call(normalise_by_sums, {"q"}),
    Call(concat_k, {"whole"}),
    Call(concat_q, {"whole"}),
    Call(mla, {"whole", "k_rope_out", "entries"}),
    Call(mla_keeping_k, {"whole", "entries"}),
]


def changed(before, after):
    return {name for name in before if not torch.equal(before[name].double(), after[name].double())}
