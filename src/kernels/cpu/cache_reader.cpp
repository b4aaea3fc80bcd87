// Compiled once for each ROPEWALK_INSTRUCTION_SET but AVX-512.
#include "kernels/cpu/cache_reader.hpp"

#include <cstdint>

#include "kernels/cpu/own_variant.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/cache_reader.hpp"

namespace ropewalk::detail {
namespace {

template <class T, int N>
__attribute__((noinline, flatten)) void read_in_packs(const CacheSide& side,
                                                      const BasicSlot<std::int64_t>& slot,
                                                      std::uint32_t head, std::uint32_t first,
                                                      std::uint32_t count,
                                                      StridedView<void, 1> to) {
  visit_reader<T, N>(side, slot, head, [&](const auto& fetch, const auto& decode) {
    for (std::uint32_t done = 0; done < count; done += N)
      arch::store(to.from(done).data, decode(fetch(first + done)), false);
  });
}

template <class T>
void read_any(const CacheSide& side, const BasicSlot<std::int64_t>& slot, std::uint32_t head,
              std::uint32_t first, std::uint32_t count, StridedView<void, 1> to) {
  constexpr int pack = sizeof(T) == 8 ? 1 : kVectorBytes / 4;
  const bool takes_packs =
      side.widest_pack >= pack && (first | count) % pack == 0 && to.byte_strides[0] == sizeof(T);
  (takes_packs ? read_in_packs<T, pack> : read_in_packs<T, 1>)(side, slot, head, first, count, to);
}

}  // namespace

template <>
CpuReader* choose_reader<kSet>(Type type) {
  return visit_element(type, []<class T>(T /*element*/) -> CpuReader* {
    if constexpr (sizeof(T) > 1) return read_any<T>;
    return nullptr;
  });
}

}  // namespace ropewalk::detail
