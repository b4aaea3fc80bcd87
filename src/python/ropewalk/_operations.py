"""The operations. Activations are [tokens, heads, width], and nothing is copied or allocated.

A batch needs its order: "bshd" is [batch, seq, heads, width], and "bhsd" has heads before seq.
q and k change in place unless q_out and k_out are given. An output may be fp8, with a scale,
or quantised(). v is only read, and goes to v_out if that is given.
`slots` is a slot mapping of [tokens], in which a negative slot is padding; a BlockTable; or
PageLists. It must cover all tokens, unless it is padded(). `v` is None if the cache has no values.

In a CUDA graph, overlap="on" lets a call's kernel start while the one before it is still running.
"early_loads" also promises that that one writes none of the call's indices, angles, weights or
scales. The results are the same.
"""

from . import _native
from ._angles import NO_ANGLES, Angles, flat_angles
from ._arguments import (
    DEFAULT_OVERLAP,
    Array,
    Order,
    Overlap,
    PositionScale,
    RmsNorm,
    Scale,
    flat_in_out,
    flat_norm,
    flat_position_scale,
)
from ._cache import PagedCache, Slots, flat_cache, flat_slots
from ._dispatch import kernel
from ._quantised import Quantised, flat_output


def apply_rope(
    q: Array,
    k: Array | None,
    angles: Angles,
    *,
    q_norm: RmsNorm | None = None,
    k_norm: RmsNorm | None = None,
    v_norm: RmsNorm | None = None,
    position_scale: PositionScale | None = None,
    rotate_q: bool = True,
    hadamard: int = 0,
    v: Array | None = None,
    v_out: Array | None = None,
    q_out: Array | Quantised | None = None,
    k_out: Array | Quantised | None = None,
    q_scale: Scale | None = None,
    k_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Rotates q and k, with their norms, and a Hadamard transform in blocks of `hadamard`."""
    kernel("apply_rope")(
        (order,),
        flat_output(q, q_out, q_scale),
        flat_output(k, k_out, k_scale),
        (v, v_out),
        flat_angles(angles),
        flat_norm(q_norm),
        flat_norm(k_norm),
        flat_norm(v_norm),
        flat_position_scale(position_scale),
        (rotate_q, hadamard, overlap),
    )


def apply_rms_norm(
    q: Array,
    k: Array | None,
    q_norm: RmsNorm,
    k_norm: RmsNorm | None = None,
    *,
    q_out: Array | Quantised | None = None,
    k_out: Array | Quantised | None = None,
    q_scale: Scale | None = None,
    k_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Normalises each head of q and k."""
    kernel("apply_rms_norm")(
        (order,),
        flat_output(q, q_out, q_scale),
        flat_output(k, k_out, k_scale),
        flat_norm(q_norm),
        flat_norm(k_norm),
        (overlap,),
    )


def apply_hadamard(
    x: Array,
    block: int,
    *,
    x_out: Array | Quantised | None = None,
    x_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Transforms each head in blocks of a power of two of channels. It is its own inverse."""
    kernel("apply_hadamard")((order,), flat_output(x, x_out, x_scale), (block, overlap))


def sum_squares(
    q: Array,
    k: Array | None,
    q_sums: Array,
    k_sums: Array | None = None,
    *,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Adds up the squares of each token's heads, into [tokens], for a norm's `sums`."""
    kernel("sum_squares")((order, q, k, q_sums, k_sums, overlap))


def write_kv_cache(
    k: Array,
    v: Array | None,
    cache: PagedCache,
    slots: Slots,
    *,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Copies k and v to their slots. The cache may quantise them."""
    kernel("write_kv_cache")((order,), (k, v), flat_cache(cache), flat_slots(slots), (overlap,))


def gather_kv_cache(
    k: Array,
    v: Array | None,
    cache: PagedCache,
    slots: Slots,
    *,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Fills k and v from their slots, dequantising if need be."""
    kernel("gather_kv_cache")((order,), (k, v), flat_cache(cache), flat_slots(slots), (overlap,))


def rope_and_cache(
    q: Array,
    k: Array,
    v: Array | None,
    angles: Angles,
    cache: PagedCache,
    slots: Slots,
    *,
    q_norm: RmsNorm | None = None,
    k_norm: RmsNorm | None = None,
    v_norm: RmsNorm | None = None,
    position_scale: PositionScale | None = None,
    store_k: bool = True,
    rotate_q: bool = True,
    q_out: Array | Quantised | None = None,
    k_out: Array | None = None,
    v_out: Array | None = None,
    q_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """apply_rope and write_kv_cache in one launch. Without store_k, k goes to the cache only.

    Without rotate_q, q may have any width, as MLA's compressed q has.
    """
    kernel("rope_and_cache")(
        (order,),
        flat_output(q, q_out, q_scale),
        flat_in_out(k, k_out, None, store_k),
        (v, v_out),
        flat_angles(angles),
        flat_cache(cache),
        flat_slots(slots),
        flat_norm(q_norm),
        flat_norm(k_norm),
        flat_norm(v_norm),
        flat_position_scale(position_scale),
        (store_k, rotate_q, overlap),
    )


def concat_mla_k(
    k: Array,
    k_nope: Array,
    k_rope: Array,
    angles: Angles | None = None,
    *,
    k_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """k[t, h] = [k_nope[t, h] | k_rope[t, 0]], rotating k_rope on the way if there are angles."""
    kernel("concat_mla_k")(
        (order,),
        (k, k_scale, k_nope, k_rope),
        NO_ANGLES if angles is None else flat_angles(angles),
        (overlap,),
    )


def concat_mla_q(
    q: Array,
    q_nope: Array,
    q_rope: Array,
    angles: Angles | None = None,
    *,
    q_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """q[t, h] = [q_nope[t, h] | q_rope[t, h]], rotating q_rope on the way if there are angles."""
    kernel("concat_mla_q")(
        (order,),
        (q, q_scale, q_nope, q_rope),
        NO_ANGLES if angles is None else flat_angles(angles),
        (overlap,),
    )


def rope_and_cache_mla(
    q: Array,
    q_nope: Array,
    q_rope: Array,
    k_rope: Array,
    latent: Array,
    angles: Angles,
    cache: PagedCache,
    slots: Slots,
    *,
    v_norm: RmsNorm | None = None,
    store_k: bool = True,
    k_rope_out: Array | None = None,
    latent_out: Array | None = None,
    q_scale: Scale | None = None,
    order: Order = None,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """concat_mla_q with the rotation; then k_rope rotated and cached beside the latent.

    v_norm is the latent's.
    """
    kernel("rope_and_cache_mla")(
        (order,),
        (q, q_scale, q_nope, q_rope),
        flat_in_out(k_rope, k_rope_out, None, store_k),
        (latent, latent_out),
        flat_angles(angles),
        flat_cache(cache),
        flat_slots(slots),
        flat_norm(v_norm),
        (store_k, overlap),
    )


def shift_keys(
    angles: Angles,
    cache: PagedCache,
    slots: Slots,
    *,
    overlap: Overlap = DEFAULT_OVERLAP,
) -> None:
    """Moves cached keys to other positions, in place. `angles` is rope.angles(distances).

    The distances are signed, and the magnitude is not applied again.
    """
    kernel("shift_keys")(flat_angles(angles), flat_cache(cache), flat_slots(slots), (overlap,))


def copy_pages(
    cache: PagedCache, sources: Array, targets: Array, *, overlap: Overlap = DEFAULT_OVERLAP
) -> None:
    """Copies page sources[i] to page targets[i]. A pair with a negative page is padding.

    A target that is also a source, or another pair's target, is a bad index.
    """
    kernel("copy_pages")(flat_cache(cache), (sources, targets, overlap))


def check() -> None:
    """Waits for the GPU, and raises IndexError if a call there has skipped a token."""
    _native.check()


def check_slots(tokens: int, cache: PagedCache, slots: Slots) -> None:
    """For tests and debugging: finds the mistake that a launch cannot see. It waits for the GPU.

    Raises IndexError if two of a call's `tokens` have the same slot; also if `slots` does not
    cover one of them, or if one has a bad index. Padding that is marked as such passes.
    """
    _native.check_slots((tokens,), flat_cache(cache), flat_slots(slots))


def warm_up() -> None:
    """Sets up the current GPU. Needed only if the first call there would be captured."""
    _native.warm_up()
