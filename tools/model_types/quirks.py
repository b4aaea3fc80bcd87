"""Facts that are written in the models' code in ways that no general probe finds.

The tests hold them to the models, like the facts that are probed.
"""

from .catalogue import Config

_FULL, _LINEAR = "full_attention", "linear_attention"
_BY_ALPHA: Config = {"reads_alpha": True}

QUIRKS: dict[str, Config] = {
    "bamba": {"layers": {"usual": _LINEAR, "other": _FULL, "listed_in": "attn_layer_indices"}},
    "cohere2_moe": {"defaults": {"first_k_dense_replace": 0}},
    "cohere_compass_text": {"null_is_unrotated": True},
    "deepseek_v4": {
        "rotates_tail": True,
        "layers": {"usual": "heavily_compressed_attention"},
        "block_of_layer": {
            "sliding_attention": "main",
            "compressed_sparse_attention": "compress",
            "heavily_compressed_attention": "compress",
        },
        "rope_by_layer": {
            "main": {"base": 1e4, "base_key": "rope_theta", "fraction": 0.125},
            "compress": {
                "base": 1.6e5,
                "base_key": "compress_rope_theta",
                "fraction": 0.125,
                "takes_rope_scaling": True,
                "under_rope_scaling": {"attention_factor": 1},
            },
        },
        "defaults": {"compress_ratios": None, "qk_rope_head_dim": None},
    },
    "diffusion_gemma_text": {"defaults": {"global_head_dim": 512}},
    "esm": {"switch": {"position_embedding_type": "rotary"}},
    "exaone4_5": {"renames": {"exaone4_5_text": "exaone4"}},
    "fuyu": {"needs_text_config": True},
    "gemma4_text": {"defaults": {"global_head_dim": 512}},
    "gemma4_unified_text": {"defaults": {"global_head_dim": 512}},
    "granitemoehybrid": {"switch": {"position_embedding_type": "rope"}},
    "hunyuan_v1_dense": _BY_ALPHA,
    "hunyuan_v1_moe": _BY_ALPHA,
    "kimi_k25": {"renames": {"kimi_k2": "deepseek_v3"}},
    "lfm2": {
        "layers": {
            "usual": _LINEAR,
            "other": _FULL,
            "listed_in": "full_attn_idxs",
            "all_if_unlisted": True,
        }
    },
    # transformers ignores the factor here, but vLLM does not, and other models borrow this type.
    "llama": {"partial": True},
    "llama4_text": {"layers": {"usual": "chunked_attention", "without_rope": _FULL}},
    "mimo_v2_flash": {
        "rope_by_layer": {_FULL: {"fraction": 0.334}, "sliding_attention": {"fraction": 0.334}}
    },
    "mllama_text_model": {
        "layers": {
            "usual": _FULL,
            "other": "cross_attention",
            "listed_in": "cross_attention_layers",
        },
        "rotating": [_FULL],
    },
    "muse_glimmer_text": {"layer_bases_only_switch": True},
    "olmo_hybrid": {"null_is_unrotated": True},
    "phimoe": {"reads_mscales": True},
    "qwen2_vl_vision": {"defaults": {"embed_dim": 1280}},
    "zamba2": {"switch": {"use_mem_rope": True}},
}

# These rotate as an ordinary config says, but cannot be run here. They are read with `pairing`.
UNLISTED = {"pe_audio_video_encoder", "pe_video_encoder", "roformer"}

# These run, but not as a rotation of pairs by whole positions, or not through a function of the
# module, which is where observe.py listens.
UNSUPPORTED = {"gemma4_vision", "hunyuan_vl_text", "seamless_m4t"}
