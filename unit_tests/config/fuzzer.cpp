#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "ropewalk/error.hpp"
#include "ropewalk/model_config.hpp"

// Any text gives a consistent config or an Error.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  ropewalk::ConfigOptions options{.seq_len = static_cast<std::int64_t>(size * size)};
  if (size % 3 != 0) options.layer_type = size % 3 == 1 ? "full_attention" : "sliding_attention";
  if (size % 2 != 0) options.pairing = ropewalk::Pairing::interleaved;
  if (size % 5 < 2) options.layer = static_cast<std::int64_t>(size % 7);
  try {
    const auto config =
        ropewalk::parse_config({reinterpret_cast<const char*>(bytes), size}, options);
    if (config.rotary_dim > config.head_size || config.rotates != (config.rotary_dim > 0) ||
        2 * std::ssize(config.frequencies.radians) != config.rotary_dim)
      std::abort();
  } catch (const ropewalk::Error&) {
    return 0;
  }
  return 0;
}
