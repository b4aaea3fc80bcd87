#include "ropewalk/detail/cache_side.hpp"

#include <string>

#include "checks/indices.hpp"
#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"

namespace ropewalk::detail {

CacheSide cache_side(const Instance& on, const CacheLayout& cache, bool is_keys, Type activations) {
  const std::string operation =
      is_keys ? "ropewalk::device::keys_of" : "ropewalk::device::values_of";
  Checker check(operation, on);
  require_pages(check, cache);
  const PageLayout& side = is_keys ? cache.keys : cache.values;
  const auto& extent = side.array.extent;

  // A gather of no tokens makes the checks that every later row needs.
  const Array rows{nullptr, activations, {}, 3, {0, extent[2], width_of(side)}};
  Tensor tensor = tensor_shaped_like(check, {"a row", rows});
  const Rotation none;
  TensorBuilder(check, none, {"a row", rows}, tensor)
      .fill_from(is_keys ? "the key cache" : "the value cache", side);
  return {tensor.cache, tensor.encoding, tensor.groups, PageSize<std::int64_t>(extent[1]),
          extent[0],    extent[1],       tensor.heads,  tensor.head.width};
}

}  // namespace ropewalk::detail
