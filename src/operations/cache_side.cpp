#include "ropewalk/detail/cache_side.hpp"

#include <string>

#include "checks/indices.hpp"
#include "kernels/cpu/job.hpp"
#include "operations/cache_layouts.hpp"
#include "operations/call.hpp"
#include "plan/packs.hpp"

namespace ropewalk::detail {

CacheSide cache_side(const Instance& on, const CacheLayout& cache, bool is_keys, Type activations) {
  const std::string operation =
      is_keys ? "ropewalk::device::keys_of" : "ropewalk::device::values_of";
  Checker check(operation, on);
  require_pages(check, cache);
  const PageLayout& side = is_keys ? cache.keys : cache.values;
  const auto& extent = side.array.extent;
  if (side.hadamard != 0) {
    check.refuse("the cache has the Hadamard transform, but rows are read and written as they are ",
                 "stored; pass the cache without it, and call device::hadamard in the kernel");
  }

  // A gather of no tokens makes the checks that every later row needs.
  const Array rows{nullptr, activations, {}, 3, {0, extent[2], width_of(side)}};
  Plan plan;
  plan.type = activations;
  plan.gathers = true;
  Tensor& tensor = plan.tensors[plan.tensor_count++] = tensor_shaped_like(check, {"a row", rows});
  TensorBuilder(check, plan.rotation, {"a row", rows}, tensor)
      .fill_from(is_keys ? "the key cache" : "the value cache", side);
  const auto alignment = on.backend == Backend::device ? Alignment::required : Alignment::free;
  return {.elements = tensor.cache,
          .encoding = tensor.encoding,
          .groups = tensor.groups,
          .paging = PageSize<std::int64_t>(extent[1]),
          .pages = extent[0],
          .page_size = extent[1],
          .heads = tensor.heads,
          .width = tensor.head.width,
          .widest_pack = widest_pack_in_memory(plan, alignment),
          .is_plain = !tensor.groups && !tensor.is_encoded() && has_contiguous_cache(plan, tensor),
          .read_on_cpu = cpu_reader_for(activations)};
}

}  // namespace ropewalk::detail
