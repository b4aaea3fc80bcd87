"""The Python calls that the manual quotes. Run it from this folder."""

import ropewalk
import torch

if torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration:
    torch.set_default_device("cuda")
q, k, v = torch.randn(4, 12, 32, dtype=torch.bfloat16).split([8, 2, 2], dim=1)
positions, slots = torch.arange(4), torch.tensor([5, 6, 7, -1])
keys, values = torch.zeros(2, 1, 16, 2, 32, dtype=torch.float8_e4m3fn)
weight, scale = torch.ones(32), torch.tensor(0.1)

rope = ropewalk.Rope.from_config("config.json")
rope.apply(positions, q, k)  # in place, on [tokens, heads, head_size]

norm = ropewalk.RmsNorm(weight, epsilon=1e-6)
cache = ropewalk.paged_cache(ropewalk.nhd_pages(keys, scale), ropewalk.nhd_pages(values, scale))
ropewalk.rope_and_cache(q, k, v, rope.angles(positions), cache, slots, q_norm=norm, k_norm=norm)
ropewalk.check()

torch.testing.assert_close(keys[0, 5:8].float() * scale, k[:3].float(), rtol=0.07, atol=1e-3)
