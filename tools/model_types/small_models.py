"""Sizes and inputs with which each model of transformers is cheap to run."""

import re
from typing import Any

import torch

from .catalogue import Config, fields_of

LAYERS = 6
WIDTH = 160
TOKENS = 7

# A field gets the value of the first pattern that matches its whole name.
_SMALL = {
    r"hidden_size|n_embd|d_model|embed_dim|backbone_hidden_size|embedding_size": WIDTH,
    r"(decoder_)?(num_attention|num_key_value|num|n|num_kv|attention)_heads?": 2,
    r"(decoder_)?num_hidden_layers|n_layers?|depth|num_layers": LAYERS,
    r"\w*vocab_size\w*": 40,
    r"\w*(intermediate_size|ffn_hidden_size|ffn_dim|lora_rank)\w*|n_inner|laurel_rank": 16,
    r"hidden_size_per_layer_input|mamba_d_state|(mamba_)?chunk_size|adapter_rank": 8,
    r"linear_(key_|value_)?head_dim|mamba_d_ssm": 8,
    r"(moe_)?(num|n)_(local_|routed_)?experts|zero_expert_num": 4,
    r"num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts|n_group|topk_group|o_groups": 1,
    r"linear_num_(key_|value_)?heads|index_n_heads|mamba_n_heads|n_mamba_heads": 2,
    r"index_num_heads": 1,
    r"num_kv_shared_layers": 0,
}

_ONE_BLOCK = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
_ONE_TOWER = _ONE_BLOCK | {"intermediate_size": 16}

# What some types need besides. Sections of M-RoPE must add up to the pairs, which fixes a width.
_ALSO: dict[str, Config] = {
    "bamba": {"attn_layer_indices": [1, 4]},
    "blt_local_decoder": {"hidden_size_global": WIDTH},
    "blt_local_encoder": {"hidden_size_global": WIDTH},
    "chameleon": {
        "vocabulary_map": {"<image>": 3},
        "vq_config": {"base_channels": 32, "channel_multiplier": [1], "num_embeddings": 8},
    },
    "codegen": {"n_head": 4, "n_embd": 2 * WIDTH},
    "cohere_compass_text": {
        "hidden_size": 256,
        "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 5e4}},
    },
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "clip_qkv": 8, "rope_theta": 1e4},
        "ffn_config": {"ffn_hidden_size": WIDTH, "hidden_size": WIDTH},
    },
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense"] * LAYERS},
    "dots1": {"n_shared_experts": 1},
    "ernie4_5_vl_moe_text": {"hidden_size": 256, "moe_intermediate_size": [16, 16]},
    "esm": {"position_embedding_type": "rotary", "pad_token_id": 0},
    "evolla": {
        "protein_encoder_config": _ONE_TOWER,
        "aligner_num_add_layers": 1,
        "resampler_depth": 1,
    },
    "glm4v_moe_text": {"hidden_size": 256},
    "glm4v_text": {"hidden_size": 128},
    "glm_image_text": {"hidden_size": 128},
    "glm_ocr_text": {"hidden_size": 128},
    "granitemoehybrid": {
        "layer_types": ["mamba", "attention"] * (LAYERS // 2),
        "position_embedding_type": "rope",
    },
    "helium": {"hidden_size": 256},
    "hunyuan_v1_dense": {"head_dim": 80},
    "hunyuan_v1_moe": {"head_dim": 80},
    "idefics": {"vision_config": _ONE_TOWER | {"embed_dim": 16}},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * (LAYERS // 2)},
    "longcat_flash": {"num_hidden_layers": 2 * LAYERS, "moe_topk": 2},
    "mimo_v2_flash": {"num_key_value_heads": 1},
    "ministral": {"head_dim": 80},
    "moonshine_streaming": {"num_key_value_heads": 2, "encoder_config": {"hidden_size": WIDTH}},
    "phi4_multimodal": {
        "vision_config": _ONE_TOWER,
        "audio_config": _ONE_TOWER
        | {"num_blocks": 1, "nemo_conv_channels": 16, "depthwise_separable_out_channel": 16},
    },
    "qwen2_5_omni_text": {"hidden_size": 256},
    "qwen2_5_vl_text": {"hidden_size": 256},
    "qwen2_vl_text": {"hidden_size": 256},
    "qwen3_omni_moe_talker_text": {"shared_expert_intermediate_size": 16},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 256,
        "indexer_budget": 8,
        "indexer_compress_ratio": 2,
    },
    "step3p5": {"sliding_window": 8},
    "t5_gemma_module": {"dropout_rate": 0.0, "is_decoder": False},
    "t5gemma2_decoder": {"dropout_rate": 0.0},
    "t5gemma2_text": {"dropout_rate": 0.0},
    "zamba2": {"layers_block_type": ["mamba", "hybrid"] * (LAYERS // 2), "use_mem_rope": True},
}

# These arrange their frequencies as types with two axes do.
ONE_AXIS, THREE_AXES = {"deepseek_v4"}, {"minimax_m3_vl_vision"}

# Where the class that holds the layers cannot be told from its signature.
MODEL_CLASSES = {
    "blt_patcher": "BltPatcher",
    "deepseek_ocr2_encoder": "DeepseekOcr2VisionEncoder",
    "esm": "EsmModel",
    "evolla": "EvollaModel",
    "moonshine": "MoonshineDecoder",
    "moonshine_streaming": "MoonshineStreamingDecoder",
    "t5_gemma_module": "T5GemmaEncoder",
}


def sizes(model_type: str) -> Config:
    """A config that says no more about the rotation than the model needs in order to run."""
    config: Config = {"model_type": model_type}
    for name, default in fields_of(model_type).items():
        if name.endswith("_token_id") and default is not None:
            config[name] = 0
        for pattern, value in _SMALL.items():
            if re.fullmatch(pattern, name) and not isinstance(default, list | tuple):
                config.setdefault(name, value)
    return config | _ALSO.get(model_type, {})


def inputs(config: Any) -> dict[str, Any]:
    """What the model's forward needs, apart from the positions."""
    ids, hidden = torch.ones(1, TOKENS, dtype=torch.long), torch.zeros(1, TOKENS, WIDTH)
    match config.model_type:
        case "csm" | "higgs_audio_v2" | "qwen2_5_omni_talker":
            return {"inputs_embeds": hidden}
        case "qwen3_omni_moe_talker_code_predictor" | "qwen3_omni_moe_talker_text":
            return {"inputs_embeds": hidden}
        case "blt_global_transformer" | "kyutai_speech_to_text":
            return {"inputs_embeds": hidden}
        case "moonshine_streaming" | "t5gemma2_decoder":
            return {"input_ids": ids, "encoder_hidden_states": hidden}
        case "muse_glimmer_assistant":
            context = torch.zeros(1, 0, WIDTH * len(config.target_layer_ids))
            return {"noise_embeds": hidden, "context_hidden_states": context}
        case "dia_decoder":
            return {
                "input_ids": ids[..., None].expand(-1, -1, config.num_channels),
                "encoder_hidden_states": torch.zeros(1, 3, config.cross_hidden_size),
            }
        case "idefics":
            return {
                "input_ids": ids,
                "image_encoder_embeddings": torch.zeros(1, 1, 3, 16),
                "image_attention_mask": ids[..., None],
            }
        case "voxtral_realtime_text":
            return {"input_ids": ids, "t_cond": hidden[:, :1]}
    return {"input_ids": ids}
