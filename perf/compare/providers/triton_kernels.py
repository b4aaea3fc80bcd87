"""RoPE, the fused write and the concat in Triton, specialised for each shape."""

import triton
import triton.language as tl


@triton.jit  # type: ignore[untyped-decorator]
def _turned(
    rows: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    weight: tl.tensor,
    PAIRS: tl.constexpr,
    NORM: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    pair = tl.arange(0, PAIRS)[None, :]
    a = tl.load(rows + pair).to(tl.float32)
    b = tl.load(rows + PAIRS + pair).to(tl.float32)
    if NORM:
        factor = tl.rsqrt(tl.sum(a * a + b * b, axis=1) / (2 * PAIRS) + 1e-6)[:, None]
        a *= factor * tl.load(weight + pair).to(tl.float32)
        b *= factor * tl.load(weight + PAIRS + pair).to(tl.float32)
    return a * cos - b * sin, b * cos + a * sin


@triton.jit  # type: ignore[untyped-decorator]
def prologue(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    cos_rows: tl.tensor,
    sin_rows: tl.tensor,
    positions: tl.tensor,
    row_offsets: tl.tensor,
    weight: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    scale: tl.tensor,
    slots: tl.tensor,
    block_table: tl.tensor,
    lengths: tl.tensor,
    Q_STRIDE: tl.constexpr,
    KV_STRIDE: tl.constexpr,
    ANGLE_STRIDE: tl.constexpr,
    Q_HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    SIZE: tl.constexpr,
    PAIRS: tl.constexpr,
    PAGE: tl.constexpr,
    CACHE: tl.constexpr,
    DECODES: tl.constexpr,
    ADAPTERS: tl.constexpr,
    NORM: tl.constexpr,
    FP8: tl.constexpr,
    STORE_K: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """A program takes HEADS heads of one token's q, or of its k and v."""
    blocks: tl.constexpr = (Q_HEADS + KV_HEADS) // HEADS
    token = (tl.program_id(0) // blocks).to(tl.int64)
    first = tl.program_id(0) % blocks * HEADS
    row = token if DECODES else tl.load(positions + token)
    if ADAPTERS:
        row += tl.load(row_offsets + token)
    pair = tl.arange(0, PAIRS)[None, :]
    cos = tl.load(cos_rows + row * ANGLE_STRIDE + pair).to(tl.float32)
    sin = tl.load(sin_rows + row * ANGLE_STRIDE + pair).to(tl.float32)
    is_q = first < Q_HEADS
    head = (tl.where(is_q, first, first - Q_HEADS) + tl.arange(0, HEADS))[:, None]
    if is_q:  # noqa: SIM108
        start = q + token * Q_STRIDE
    else:
        start = k + token * KV_STRIDE
    a, b = _turned(start + head * SIZE, cos, sin, weight, PAIRS, NORM)
    if is_q | STORE_K:
        tl.store(start + head * SIZE + pair, a)
        tl.store(start + head * SIZE + PAIRS + pair, b)
    if CACHE != "none" and not is_q:
        channel = tl.arange(0, SIZE)[None, :]
        value = tl.load(v + token * KV_STRIDE + head * SIZE + channel)
        if DECODES:
            last = tl.load(lengths + token) - 1
            page = tl.load(block_table + token * 8 + last // PAGE).to(tl.int64)
            in_page = (page * KV_HEADS + head) * PAGE * SIZE
            entry = in_page + last % PAGE * SIZE
        else:
            entry = (tl.load(slots + token) * KV_HEADS + head) * SIZE
        if CACHE == "x_packed":
            key = keys + in_page + (pair // 8 * PAGE + last % PAGE) * 8 + pair % 8
            tl.store(key, a)
            tl.store(key + PAIRS * PAGE, b)
            tl.store(values + entry + channel, value)
        else:
            factor = 1 / tl.load(scale) if FP8 else 1.0
            tl.store(keys + entry + pair, (a * factor).to(keys.dtype.element_ty))
            tl.store(keys + entry + PAIRS + pair, (b * factor).to(keys.dtype.element_ty))
            tl.store(
                values + entry + channel, (value.to(tl.float32) * factor).to(keys.dtype.element_ty)
            )


@triton.jit  # type: ignore[untyped-decorator]
def concat(
    whole: tl.tensor,
    nope: tl.tensor,
    rope: tl.tensor,
    table: tl.tensor,
    positions: tl.tensor,
    slots: tl.tensor,
    NOPE_STRIDE: tl.constexpr,
    NOPE_HEAD_STRIDE: tl.constexpr,
    ROPE_STRIDE: tl.constexpr,
    ROPE_HEAD_STRIDE: tl.constexpr,
    ALL_HEADS: tl.constexpr,
    NOPE: tl.constexpr,
    ROPE: tl.constexpr,
    ROTATES: tl.constexpr,
    BY_SLOT: tl.constexpr,
    STORE_ROPE: tl.constexpr,
    HEADS: tl.constexpr,
) -> None:
    """A program takes HEADS heads of one token. Pairs are interleaved."""
    token = (tl.program_id(0) // (ALL_HEADS // HEADS)).to(tl.int64)
    head = (tl.program_id(0) % (ALL_HEADS // HEADS) * HEADS + tl.arange(0, HEADS))[:, None]
    front, back = tl.arange(0, NOPE)[None, :], tl.arange(0, ROPE)[None, :]
    x = tl.load(nope + token * NOPE_STRIDE + head * NOPE_HEAD_STRIDE + front)
    y = tl.load(rope + token * ROPE_STRIDE + head * ROPE_HEAD_STRIDE + back)
    if ROTATES:
        angles = table + tl.load(positions + token) * ROPE + tl.arange(0, ROPE // 2)[None, :]
        cos, sin = tl.load(angles), tl.load(angles + ROPE // 2)
        a, b = tl.split(tl.reshape(y.to(tl.float32), (HEADS, ROPE // 2, 2)))
        y = tl.interleave(a * cos - b * sin, b * cos + a * sin).to(x.dtype)
    if STORE_ROPE:
        tl.store(rope + token * ROPE_STRIDE + head * ROPE_HEAD_STRIDE + back, y)
    row = tl.load(slots + token) if BY_SLOT else token
    target = whole + (row * ALL_HEADS + head) * (NOPE + ROPE)
    tl.store(target + front, x)
    tl.store(target + NOPE + back, y)
