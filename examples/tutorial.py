"""From a config.json to a decode step, as docs/tutorial.md explains. Run it from this folder."""

import ropewalk
import torch

if torch.cuda.is_available() and "CUDA" in ropewalk.kokkos_configuration:
    torch.set_default_device("cuda")

rope = ropewalk.Rope.from_config("config.json")
q_heads, kv_heads, head_size = 8, 2, rope.head_size
assert head_size is not None

norm = ropewalk.RmsNorm(torch.ones(head_size), epsilon=1e-6)

keys, values = torch.zeros(2, 3, 4, kv_heads, head_size, dtype=torch.bfloat16)
cache = ropewalk.paged_cache(ropewalk.nhd_pages(keys), ropewalk.nhd_pages(values))
table = torch.tensor([[2, 0], [1, -1]])

# Random numbers stand in for the model's QKV projection.
qkv = torch.randn(8, q_heads + 2 * kv_heads, head_size, dtype=torch.bfloat16)
q, k, v = qkv.split([q_heads, kv_heads, kv_heads], dim=1)
cu_seqlens = torch.tensor([0, 5, 8])
angles = rope.angles(ropewalk.RaggedPositions(cu_seqlens, starts=torch.tensor([0, 0])))
slots = ropewalk.BlockTable(table, lengths=torch.tensor([5, 3]), cu_seqlens=cu_seqlens)
ropewalk.rope_and_cache(q, k, v, angles, cache, slots, q_norm=norm, k_norm=norm)

qkv = torch.randn(2, q_heads + 2 * kv_heads, head_size, dtype=torch.bfloat16)
q, k, v = qkv.split([q_heads, kv_heads, kv_heads], dim=1)
angles = rope.angles(torch.tensor([5, 3]))
slots = ropewalk.BlockTable(table, lengths=torch.tensor([6, 4]))
ropewalk.rope_and_cache(q, k, v, angles, cache, slots, q_norm=norm, k_norm=norm)

ropewalk.check()
assert torch.equal(keys[0, 1], k[0])
assert torch.equal(keys[1, 3], k[1])
print("The new keys are in slots 1 and 7.")
