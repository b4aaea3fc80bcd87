#include <bit>
#include <cstdint>
#include <string>

#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {

void require_hadamard(const std::string& operation, std::int64_t block, std::int64_t width) {
  if (block == 0) return;
  if (block < 2 || block > kWidestHadamard ||
      !std::has_single_bit(static_cast<std::uint64_t>(block))) {
    refuse(operation, "the Hadamard transform's block is ", block,
           "; it needs a power of two from 2 to ", kWidestHadamard);
  }
  if (width % block != 0) {
    refuse(operation, "the Hadamard transform's block is ", block, "; it needs to divide a head's ",
           width, " channels");
  }
}

void require_same_hadamard(const Checker& check, const RopeOptions& options,
                           const CacheLayout& cache) {
  if (options.hadamard == 0 || options.hadamard == cache.keys.hadamard) return;
  check.refuse("hadamard is ", options.hadamard, ", but that of the cache's keys is ",
               cache.keys.hadamard, "; the cache needs it too, from with_hadamard");
}

TensorBuilder& TensorBuilder::transform(std::int64_t block) {
  if (block == 0) return *this;
  require_hadamard(check_.operation(), block, tensor_.head.width);
  if (!is_activation(operand_.array.type)) {
    check_.refuse(operand_.name, " has type ", name_of(operand_.array.type),
                  "; for the Hadamard transform it needs float16, bfloat16, float32 or float64");
  }
  tensor_.hadamard = static_cast<std::uint32_t>(block);
  tensor_.target_has_rest = false;
  return *this;
}

CacheLayout with_hadamard(CacheLayout cache, std::int64_t key_block, std::int64_t value_block) {
  static const std::string operation = "ropewalk::with_hadamard";
  if (cache.keys.hadamard != 0 || cache.values.hadamard != 0)
    refuse(operation, "the cache has a transform already; it can have only one");
  if (!cache.has_values && value_block != 0)
    refuse(operation, "the cache holds keys alone, so its values' block needs to be 0");
  require_hadamard(operation, key_block, width_of(cache.keys));
  require_hadamard(operation, value_block, width_of(cache.values));
  cache.keys.hadamard = key_block;
  cache.values.hadamard = value_block;
  return cache;
}

void apply_hadamard(const Instance& on, const InOut& x, std::int64_t block,
                    const LaunchOptions& options) {
  static const std::string label = "ropewalk::apply_hadamard";
  Call call(label, on, {"x", x.source});
  if (block == 0) call.check().refuse("the block is 0; it needs a power of two");
  call.read({"x", x.source}).transform(block).write("x's output", x);
  call.launch(nullptr, options.overlap);
}

}  // namespace ropewalk::detail
