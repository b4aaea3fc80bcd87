#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "checks/indices.hpp"
#include "kernels/cpu/job.hpp"
#include "ropewalk/detail/entry_points.hpp"
#include "runtime/download.hpp"

namespace ropewalk::detail {
namespace {

Addressing addressing_of(const std::string& label, const Instance& on, std::int64_t tokens,
                         const CacheLayout& cache, SlotSource slots) {
  Checker check(label, on);
  slots.rest_is_padding = true;  // uncovered_tokens says more than a call can.
  const Array rows{nullptr, Type::none, {}, 1, {tokens}};
  Addressing addressing;
  plan_addressing(check, {"the call", rows}, cache, slots, addressing);
  return addressing;
}

std::int64_t tokens_covered(const Addressing& addressing) {
  const Sequences<>& ragged = addressing.ragged;
  if (ragged.cu_seqlens.data == nullptr) return addressing.entry_count;
  return index_at(ragged.cu_seqlens, ragged.count);
}

/// Empty if every token has a slot of its own.
std::string shared_slots(const Plan& plan) {
  const Lookups<std::int64_t> lookups(plan);
  std::vector<std::pair<std::int64_t, std::int64_t>> slots_and_tokens;
  for (std::int64_t token = 0; token < plan.tokens; ++token) {
    Lookups<std::int64_t>::Found found;
    if (lookups.find(token, found) || found.slot.is_padding()) continue;
    slots_and_tokens.emplace_back(found.slot.page * plan.addressing.page_size + found.slot.offset,
                                  token);
  }
  std::sort(slots_and_tokens.begin(), slots_and_tokens.end());
  const auto pair = std::adjacent_find(slots_and_tokens.begin(), slots_and_tokens.end(),
                                       [](auto a, auto b) { return a.first == b.first; });
  if (pair == slots_and_tokens.end()) return {};
  return text("tokens ", pair[0].second, " and ", pair[1].second, " both have slot ", pair->first,
              ", so their writes would race");
}

/// Empty if there are none.
std::string uncovered_tokens(const Addressing& addressing, std::int64_t tokens) {
  const std::int64_t covered = tokens_covered(addressing);
  if (covered >= tokens) return {};
  const bool decodes = addressing.by_block_table && addressing.ragged.cu_seqlens.data == nullptr;
  return text(
      "nothing covers tokens ", covered, " to ", tokens - 1, ", so they would not be cached",
      decodes ? " (without cu_seqlens, a block table has one token for each sequence)" : "");
}

}  // namespace

void check_slots(const Instance& on, std::int64_t tokens, const CacheLayout& cache,
                 const SlotSource& slots) {
  const std::string label = "ropewalk::check_slots";
  if (tokens < 0) refuse(label, "tokens is ", tokens, "; it needs to be at least 0");
  // Refuses what a call would, before any memory is read.
  addressing_of(label, on, tokens, cache, slots);

  SlotSource on_host = slots;
  const std::array copies{download(on, on_host.slots), download(on, on_host.block_table),
                          download(on, on_host.lengths), download(on, on_host.cu_seqlens),
                          download(on, on_host.indptr)};
  Plan plan;
  plan.addressing = addressing_of(label, {Backend::serial, nullptr}, tokens, cache, on_host);
  // Later tokens have no index to check, except for their share of cu_seqlens.
  plan.tokens = std::min(tokens, std::max<std::int64_t>({tokens_covered(plan.addressing),
                                                         plan.addressing.entry_count, 1}));
  throw_at_bad_index(label, plan);

  const std::string shared = shared_slots(plan);
  const std::string uncovered =
      slots.rest_is_padding ? "" : uncovered_tokens(plan.addressing, tokens);
  if (shared.empty() && uncovered.empty()) return;
  refuse<IndexError>(label, shared, shared.empty() || uncovered.empty() ? "" : "; and ", uncovered);
}

}  // namespace ropewalk::detail
