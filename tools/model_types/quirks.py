"""Facts that are written in the models' code in ways that no general probe finds.

None removes a fact. The tests hold them all to the models, like the facts that are probed.
"""

from .catalogue import Config

_FULL, _LINEAR = "full_attention", "linear_attention"
_BY_ALPHA: Config = {"reads_alpha": True}
_OTHER_KV_HEADS: Config = {"has_other_kv_heads": True}
_USUAL_KEYS: Config = {"base_key": "rope_theta", "fraction_key": "partial_rotary_factor"}

QUIRKS: dict[str, Config] = {
    "bamba": {"layers": {"usual": _LINEAR, "other": _FULL, "listed_in": "attn_layer_indices"}},
    "beam": {"null_is_unrotated": True},
    "cohere2_moe": {"defaults": {"first_k_dense_replace": 0}},
    "cohere_compass_text": {"null_is_unrotated": True},
    "dbrx": _OTHER_KV_HEADS,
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
    "dory": {"lists_mlps": True},
    "embedding_gemma2_text": {"defaults": {"global_head_dim": 512}},
    "ergo": {
        "null_is_unrotated": True,
        "rope_by_layer": None,
        "rope": _USUAL_KEYS | {"base": 1e6, "takes_rope_scaling": True},
    },
    "esm": {"switch": {"position_embedding_type": "rotary"}},
    "exaone4_5": {"renames": {"exaone4_5_text": "exaone4"}},
    "fuyu": {"needs_text_config": True},
    "falcon": _OTHER_KV_HEADS,
    "gemma4_text": {"defaults": {"global_head_dim": 512}},
    "gemma4_unified_text": {"defaults": {"global_head_dim": 512}},
    "glm4_moe_lite": {"ties_head_dim": True},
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
    "llama4_text": {"layers": {"usual": "chunked_attention", "without_rope": _FULL}},
    "longcat_flash": {"ties_head_dim": True},
    "jetmoe": {"has_other_heads": True},
    "mimo_v2_flash": _OTHER_KV_HEADS
    | {"rope_by_layer": {_FULL: {"fraction": 0.334}, "sliding_attention": {"fraction": 0.334}}},
    "minimax_m2": {"defaults": {"rotary_dim": None}},
    "minimax_m3_vl_vision": {"axes": "axial", "grid_axes": 3},
    "mistral_large4_text": {"defaults": {"no_rope_layer_interval": 4}},
    "mllama_text_model": {
        "layers": {
            "usual": _FULL,
            "other": "cross_attention",
            "listed_in": "cross_attention_layers",
        },
        "rotating": [_FULL],
    },
    "muse_glimmer_text": {"layer_bases_only_switch": True},
    "muse_spark_text": {"layer_bases_only_switch": True},
    "olmo_hybrid": {"null_is_unrotated": True},
    "phimoe": {"reads_mscales": True},
    "qwen2_vl_vision": {"defaults": {"embed_dim": 1280}},
    "step3p5": {
        "rope_by_layer": {
            _FULL: {"base": 1e4, "base_key": "rope_theta", "takes_rope_scaling": True},
            "sliding_attention": {"base": 1e4, "base_key": "rope_theta"},
        }
    },
    "zamba2": {"switch": {"use_mem_rope": True}},
}

# These rotate as an ordinary config says, but cannot be run here. They are read with `like`.
UNLISTED = {"pe_audio_video_encoder", "pe_video_encoder", "roformer"}

# These run, but not as a rotation of pairs by whole positions, or not through a function of the
# module, which is where observe.py listens.
# dots3_note_text's sliding layers have a whole set of keys of their own.
UNSUPPORTED = {"dots3_note_text", "gemma4_vision", "hunyuan_vl_text", "seamless_m4t"}
