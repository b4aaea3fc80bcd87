"""One call to time. perf/cases/README.md describes the fields."""

from dataclasses import dataclass

import torch

POSITIONS = 8192
BASE = 10000.0
EPSILON = 1e-6
GRID_STEPS = 4  # A coordinate is a whole number over this.
SCALE_BETA, SCALE_INTERVAL, SCALE_OFFSET = 0.1, 100, 1  # Of a position scale.
DECODE_TOKENS = 256  # The most tokens of a short call.

DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
    "fp64": torch.float64,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}


@dataclass(frozen=True)
class Case:
    workload: str
    operation: str
    batch: int
    seq_len: int
    q_heads: int
    kv_heads: int
    head_size: int
    value_size: int
    rotary_dim: int
    name: str = ""
    group: str = ""
    dtype: str = "bf16"
    layout: str = "right"
    batched: bool = False
    batch_gap: int = 0
    in_place: bool = True
    norm: bool = False
    unit_offset: bool = False
    norm_variant: tuple[str, ...] = ()
    norm_weights: str = "shared"
    norm_bias: bool = False
    v_norm: bool = False
    position_scale: bool = False
    fp8_result: bool = False
    norm_sums: bool = False
    unrotated_q: int = 0
    v_out: bool = False
    q_format: str = "none"
    q_factors: bool = False
    hadamard: int = 0
    value_hadamard: int = 0

    angles: str = "table"
    angle_dtype: str = "fp32"
    rotary_offset: int = 0
    pairing: str = "half_split"
    inverse: bool = False
    positions: str = "random"
    sections: tuple[int, ...] = ()
    interleaved_sections: bool = False
    adapters: int = 0
    index_dtype: str = "int64"

    cache: str = "none"
    cache_dtype: str = "native"
    format: str = "none"
    scale_per_head: bool = False
    page_size: int = 16
    store_k: bool = True
    slots: str = "scattered"
    page_lists: bool = False

    methods: tuple[str, ...] = ("ropewalk",)
    yardstick: str = "ceiling"
    times_the_host: bool = False
    with_blas: bool = False
    projection: int = 0

    @property
    def tokens(self) -> int:
        return self.batch if self.slots == "lockstep_decode" else self.batch * self.seq_len

    @property
    def family(self) -> str:
        """Names the rows that differ only in their tokens."""
        parts = (
            self.workload,
            self.name,
            f"len{self.seq_len}" if self.slots == "lockstep_decode" else "",
            "" if self.store_k else "store_k=False",
            f"H{self.q_heads}",
            f"D{self.head_size}",
        )
        return "/".join(part for part in parts if part)

    @property
    def title(self) -> str:
        return f"{self.family}/T{self.tokens}"

    @property
    def element(self) -> torch.dtype:
        return DTYPES[self.dtype]

    @property
    def cache_element(self) -> torch.dtype:
        return self.element if self.cache_dtype == "native" else DTYPES[self.cache_dtype]

    @property
    def angle_element(self) -> torch.dtype:
        return self.element if self.angle_dtype == "native" else torch.float32

    @property
    def is_mla(self) -> bool:
        return self.has_concat or self.cache in ("mla", "deepseek_fp8")

    @property
    def has_concat(self) -> bool:
        return "mla" in self.operation

    @property
    def has_cache(self) -> bool:
        return self.cache != "none"

    @property
    def is_fused(self) -> bool:
        return self.operation.startswith("rope_and_cache")

    @property
    def only_copies(self) -> bool:
        return self.operation in ("write_kv_cache", "gather_kv_cache")

    @property
    def has_values(self) -> bool:
        return self.cache not in ("none", "entry")

    @property
    def reads_cache(self) -> bool:
        return self.operation in ("gather_kv_cache", "shift_keys", "copy_pages")

    @property
    def takes_angles(self) -> bool:
        return "rope" in self.operation or self.has_concat or self.operation == "shift_keys"

    @property
    def rotates(self) -> bool:
        return self.angles != "none" and self.takes_angles

    @property
    def is_half_split(self) -> bool:
        return self.pairing == "half_split"

    @property
    def has_grid(self) -> bool:
        return self.positions == "grid"

    @property
    def weight_shape(self) -> tuple[int, ...]:
        heads = (max(self.q_heads, self.kv_heads),) if self.norm_weights == "per_head" else ()
        return (*heads, self.head_size)

    @property
    def has_block_table(self) -> bool:
        return self.slots in ("decode", "lockstep_decode", "prefill")

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """The heads and width of q, k and v. For MLA they are q_rope, k_rope and the latent."""
        if self.is_mla:
            q, k, v = (self.q_heads, self.rotary_dim), (1, self.rotary_dim), (1, self.head_size)
            return {"q": q, "k": k, "v": v}
        q, k = (self.q_heads, self.head_size), (self.kv_heads, self.head_size)
        return {"q": q, "k": k, "v": (self.kv_heads, self.value_size)}

    @property
    def operands(self) -> str:
        """Which of q, k and v the call takes."""
        if self.operation in ("concat_mla_q", "concat_mla_k"):
            return self.operation[-1]
        if self.has_cache:
            return "kv" if self.only_copies else "qkv"
        return "qk" if self.kv_heads else "q"

    @property
    def can_reach_a_plain_copy(self) -> bool:
        """Two kinds of call use only part of each sector or line that the memory moves."""
        only_rotates = self.in_place and not self.norm and not self.position_scale
        is_partial = only_rotates and self.rotary_dim < self.head_size and self.layout != "left"
        is_scattered = self.slots in ("scattered", "decode", "lockstep_decode")
        return not (
            (self.operation == "apply_rope" and is_partial)
            or (self.cache.startswith("x_packed") and is_scattered)
        )
