#pragma once

namespace ropewalk {

/// Which two channels of a head turn together.
enum class Pairing {
  half_split,   ///< i with i + rotary_dim / 2: GPT-NeoX, Llama, Qwen.
  interleaved,  ///< 2i with 2i + 1: GPT-J, GLM, DeepSeek.
};

}  // namespace ropewalk
