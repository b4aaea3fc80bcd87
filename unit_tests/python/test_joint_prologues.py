"""Prologues that span several projections, streams or ranks, against the models' own code."""

import pytest
import ropewalk as rw
import torch
import transformers
from diffusers.models.transformers import transformer_flux
from torch.testing import assert_close

TOKENS = 11
CLOSE = {"atol": 5e-5, "rtol": 1e-5}
SMALL = {"vocab_size": 99, "hidden_size": 64, "num_hidden_layers": 1, "initializer_range": 0.3}


def with_varied_norms(module):
    for name, parameter in module.named_parameters():
        if "norm" in name:
            parameter.uniform_(0.5, 1.5)
    return module.eval()


def watch_attention(config):
    """Runs a model of one layer. Returns its attention module, its input, and its q, k and v."""
    seen = []

    def attend(_, q, k, v, *__, **___):
        seen.extend(x[0].transpose(0, 1) for x in (q, k, v))
        return v.repeat_interleave(q.shape[1] // v.shape[1], 1).transpose(1, 2), None

    transformers.AttentionInterface.register("watched_once", attend)
    model = transformers.AutoModel.from_config(config, attn_implementation="watched_once")
    attention = with_varied_norms(model).layers[0].self_attn
    model.layers[0].input_layernorm.register_forward_hook(lambda *given: seen.append(given[2][0]))
    model(torch.randint(1, 99, (1, TOKENS)), use_cache=False)
    return attention, *seen


@torch.no_grad()
def test_two_calls_make_deepseeks_q_and_k(device):
    sizes = {"q_lora_rank": 1536, "kv_lora_rank": 32, "qk_rope_head_dim": 16, "qk_nope_head_dim": 8}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "v_head_dim": 8}
    config = transformers.DeepseekV3Config(**SMALL, **sizes, **heads, intermediate_size=8)
    layer, x, q, k, _ = watch_attention(config)
    c_q = layer.q_a_proj(x)[:, None]
    c_kv, k_rope = layer.kv_a_proj_with_mqa(x)[:, None].split([32, 16], dim=2)
    q_norm, v_norm = (
        rw.RmsNorm(norm.weight, norm.variance_epsilon)
        for norm in (layer.q_a_layernorm, layer.kv_a_layernorm)
    )
    slots, entries = torch.arange(TOKENS), torch.zeros(1, TOKENS, 48)
    slots[3] = -1
    angles = rw.Rope.from_config(config).angles(torch.arange(TOKENS))
    latent = torch.empty(TOKENS, 1, 32)
    rw.rope_and_cache(
        *(c_q, k_rope, c_kv, angles, rw.mla_cache(entries, 32), slots),
        q_norm=q_norm,
        v_norm=v_norm,
        rotate_q=False,
        v_out=latent,
    )
    assert torch.equal(entries[0], torch.cat([latent, k_rope], 2)[:, 0] * (slots >= 0)[:, None])

    our_q, our_k = torch.empty(2, TOKENS, 4, 24)
    rw.concat_mla_q(our_q, *layer.q_b_proj(c_q).view(TOKENS, 4, 24).split([8, 16], 2), angles)
    rw.concat_mla_k(our_k, layer.kv_b_proj(latent).view(TOKENS, 4, 16)[..., :8], k_rope)
    # transformers moves the pairs' first channels ahead of their second ones.
    order = [*range(8), *range(8, 24, 2), *range(9, 24, 2)]
    assert_close([our_q[..., order], our_k[..., order]], [q, k], atol=5e-4, rtol=1e-5)


@pytest.mark.parametrize("kind", ["e4m3", "deepseek_fp8", "deepseek_v4"])
def test_mlas_first_stage_has_the_bytes_of_the_separate_calls(device, kind):
    def cache_and_bytes():
        entries = torch.zeros(
            2, 8, {"e4m3": 576, "deepseek_fp8": 656}.get(kind, 584), dtype=torch.uint8
        )
        if kind == "e4m3":
            return rw.mla_cache(entries.view(torch.float8_e4m3fn), 512, 0.05), entries
        if kind == "deepseek_fp8":
            return rw.deepseek_fp8_cache(entries), entries
        return rw.entry_cache(entries, rw.formats.deepseek_v4), entries

    c_q, c_kv, k_rope = torch.randn(TOKENS, 1, 2112).bfloat16().split([1536, 512, 64], 2)
    q_norm, kv_norm = rw.RmsNorm(torch.rand(1536), 1e-6), rw.RmsNorm(torch.rand(512), 1e-2)
    slots, is_one_head = torch.randperm(16)[:TOKENS], kind == "deepseek_v4"
    rope = rw.Rope(rw.make_frequencies(64), pairing="interleaved")
    angles = rope.angles(slots, rotary_offset=448 * is_one_head)
    k, v = (c_kv, None) if is_one_head else (k_rope, c_kv)
    norms = {"q_norm": q_norm, "k_norm" if is_one_head else "v_norm": kv_norm}
    (fused, found), (apart, expected) = cache_and_bytes(), cache_and_bytes()
    q = torch.empty_like(c_q)
    rw.rope_and_cache(
        c_q, k, v, angles, fused, slots, rotate_q=False, store_k=False, q_out=q, **norms
    )

    rw.apply_rms_norm(c_q, c_kv, q_norm, kv_norm)
    rw.apply_rope(k, None, angles)
    rw.write_kv_cache(k, v, apart, slots)
    assert found.any()
    assert torch.equal(found, expected)
    assert torch.equal(q, c_q)


@torch.no_grad()
def test_two_ranks_make_minimaxs_q_and_k(device):
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 32}
    experts = {"num_local_experts": 2, "num_experts_per_tok": 1, "intermediate_size": 8}
    config = transformers.AutoConfig.for_model("minimax_m2", **SMALL, **heads, **experts)
    layer, x, *expected, _ = watch_attention(config)
    q, k = (projection(x).view(TOKENS, -1, 32) for projection in (layer.q_proj, layer.k_proj))
    ranks = list(zip(q.chunk(2, 1), k.chunk(2, 1), strict=True))
    sums = torch.empty(2, 2, TOKENS)
    for own, own_sums in zip(ranks, sums, strict=True):
        rw.sum_squares(*own, *own_sums)
    for rank, own in enumerate(ranks):
        q_norm, k_norm = (
            rw.RmsNorm(
                norm.weight.chunk(2)[rank],
                config.rms_norm_eps,
                across_heads=True,
                sums=total,
                total_width=len(norm.weight),
            )
            for norm, total in zip((layer.q_norm, layer.k_norm), sums.sum(0), strict=True)
        )
        angles = rw.Rope.from_config(config).angles(torch.arange(TOKENS))
        rw.apply_rope(*own, angles, q_norm=q_norm, k_norm=k_norm)
    assert_close([q, k], expected, **CLOSE)


def test_one_ranks_sums_give_the_bits_of_a_norm_across_heads(device):
    x, sums = torch.randn(2, 40, 5, 128).bfloat16(), torch.empty(10)
    expected = x.clone()
    rw.apply_rms_norm(expected, None, rw.RmsNorm(across_heads=True), order="bhsd")
    rw.sum_squares(x, None, sums, order="bhsd")
    norm = rw.RmsNorm(across_heads=True, sums=sums, total_width=40 * 128)
    rw.apply_rms_norm(x, None, norm, order="bhsd")
    assert torch.equal(x, expected)
    with pytest.raises(rw.Error, match="needs the other ranks"):
        rw.nn.rotate(x, None, rw.token_angles(x, x), q_norm=norm)


@torch.no_grad()
def test_a_call_for_each_stream_makes_fluxs_joint_q_k_and_v(device, monkeypatch):
    expected, axes = [], [4, 6, 6]

    def attend(q, k, v, **_):
        expected.extend([q, k, v])
        return v

    monkeypatch.setattr(transformer_flux, "dispatch_attention_fn", attend)
    layer = transformer_flux.FluxAttention(48, heads=3, dim_head=16, added_kv_proj_dim=48, eps=1e-6)
    text, image, ids = torch.randn(2, 3, 48), torch.randn(2, 8, 48), torch.randint(9, (TOKENS, 3))
    cos, sin = transformer_flux.FluxPosEmbed(10000, axes)(ids)
    with_varied_norms(layer)(image, text, image_rotary_emb=(cos, sin))

    joint = torch.empty(3, 2, TOKENS, 3, 16)
    for x, place, projection, norm in (
        (text, slice(0, 3), "add_{}_proj", "norm_added_{}"),
        (image, slice(3, None), "to_{}", "norm_{}"),
    ):
        q, k, v = (
            getattr(layer, projection.format(name))(x).unflatten(2, (3, 16)) for name in "qkv"
        )
        angles = rw.token_angles(cos[place, ::2], sin[place, ::2], pairing="interleaved")
        norms = {f"{x}_norm": rw.RmsNorm(getattr(layer, norm.format(x)).weight) for x in "qk"}
        outputs = dict(zip(("q_out", "k_out", "v_out"), joint[:, :, place], strict=True))
        rw.apply_rope(q, k, angles, v=v, order="bshd", **norms, **outputs)
    assert_close(list(joint), expected, **CLOSE)
