#include "kernels/cpu/page_copy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "plan/faults.hpp"
#include "plan/refuse.hpp"

namespace ropewalk::detail {

std::vector<Fault> find_bad_pairs(const std::string& label, const PageCopy& copy) {
  std::vector<std::int64_t> used;
  for (std::int64_t i = 0; i < copy.pairs; ++i) {
    const auto [source, target] = PagePair::at(copy, i);
    used.insert(used.end(), {source, target});
  }
  std::sort(used.begin(), used.end());

  std::vector<Fault> faults;
  for (std::int64_t i = 0; i < copy.pairs; ++i) {
    const PagePair pair = PagePair::at(copy, i);
    const auto [first, end] = std::equal_range(used.begin(), used.end(), pair.target);
    const Fault& fault = faults.emplace_back(pair.fault(copy.pages, end - first > 1));
    if (fault && copy.status == nullptr) {
      refuse<IndexError>(label, describe_fault(i, fault.kind, fault.value));
    }
  }
  return faults;
}

void copy_page(const PageCopy& copy, const PagePair& pair) {
  if (pair.is_padding()) return;
  for (const PageRuns& runs : std::span(copy.arrays, copy.array_count)) {
    for (std::uint32_t run = 0; run < runs.bytes_in_a_page / runs.bytes_in_a_run; ++run) {
      char* const in_page_0 = runs.data + runs.offset_of(run);
      std::memcpy(in_page_0 + pair.target * runs.page_stride,
                  in_page_0 + pair.source * runs.page_stride, runs.bytes_in_a_run);
    }
  }
}

}  // namespace ropewalk::detail
