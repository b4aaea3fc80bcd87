"""Paged decode attention in Triton. Each program takes one part of a sequence for one key head."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def attend_to_a_part(
    q: tl.tensor,
    q_latent: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    block_table: tl.tensor,
    lengths: tl.tensor,
    sums: tl.tensor,
    log_totals: tl.tensor,
    scale: tl.tensor,
    q_token_stride: tl.tensor,
    q_head_stride: tl.tensor,
    latent_token_stride: tl.tensor,
    latent_head_stride: tl.tensor,
    page_stride: tl.tensor,
    slot_stride: tl.tensor,
    head_stride: tl.tensor,
    COLUMNS: tl.constexpr,
    PAGE: tl.constexpr,
    GROUP: tl.constexpr,
    KEY_WIDTH: tl.constexpr,
    VALUE_WIDTH: tl.constexpr,
    PART: tl.constexpr,
    BLOCK: tl.constexpr,
    MLA: tl.constexpr,
    OVERLAPS: tl.constexpr,
) -> None:
    part, kv_head, token = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    end = tl.minimum(tl.load(lengths + token), (part + 1) * PART)
    if OVERLAPS:
        tl.extra.cuda.gdc_wait()

    member = tl.arange(0, 16)  # The fewest rows of a matrix product.
    head, is_head = kv_head * GROUP + member, member < GROUP
    key_channel, value_channel = tl.arange(0, KEY_WIDTH), tl.arange(0, VALUE_WIDTH)
    q += token * q_token_stride + head[:, None] * q_head_stride
    query = tl.load(q + key_channel[None, :], is_head[:, None], 0.0)
    if MLA:
        q_latent += token * latent_token_stride + head[:, None] * latent_head_stride
        latent_query = tl.load(q_latent + value_channel[None, :], is_head[:, None], 0.0)

    largest = tl.full([16], -1e30, tl.float32)
    total = tl.full([16], 1e-30, tl.float32)  # Not 0, since a part may be empty.
    weighted = tl.zeros([16, VALUE_WIDTH], tl.float32)
    for start in range(part * PART, end, BLOCK):
        place = start + tl.arange(0, BLOCK)
        exists = place < end
        page = tl.load(block_table + token * COLUMNS + place // PAGE, exists, 0).to(tl.int64)
        row = (page * page_stride + place % PAGE * slot_stride + kv_head * head_stride)[:, None]
        k = tl.load(keys + row + key_channel[None, :], exists[:, None], 0.0)
        v = tl.load(values + row + value_channel[None, :], exists[:, None], 0.0)
        scores = tl.dot(query, tl.trans(k))
        if MLA:
            scores = tl.dot(latent_query, tl.trans(v), scores)
        scores = tl.where(exists[None, :], scores * scale, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        decay, weights = tl.exp(largest - new_largest), tl.exp(scores - new_largest[:, None])
        total = total * decay + tl.sum(weights, 1)
        weighted = tl.dot(weights.to(v.dtype), v, weighted * decay[:, None])
        largest = new_largest

    entry = (token * tl.num_programs(1) * GROUP + head) * tl.num_programs(0) + part
    tl.store(log_totals + entry, largest + tl.log(total), is_head)
    sums += entry[:, None] * VALUE_WIDTH + value_channel[None, :]
    tl.store(sums, weighted / total[:, None], is_head[:, None])


@triton.jit  # type: ignore[untyped-decorator]
def merge_parts(
    out: tl.tensor,
    sums: tl.tensor,
    log_totals: tl.tensor,
    PARTS: tl.constexpr,
    VALUE_WIDTH: tl.constexpr,
) -> None:
    entry, channel = tl.program_id(0) * PARTS + tl.arange(0, PARTS), tl.arange(0, VALUE_WIDTH)
    logs = tl.load(log_totals + entry)
    shares = tl.exp(logs - tl.max(logs, 0))
    parts = tl.load(sums + entry[:, None] * VALUE_WIDTH + channel[None, :])
    merged = tl.sum(parts * shares[:, None], 0) / tl.sum(shares, 0)
    tl.store(out + tl.program_id(0) * VALUE_WIDTH + channel, merged)
