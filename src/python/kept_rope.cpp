#include "python/kept_rope.hpp"

#include <bit>
#include <cmath>
#include <numeric>

#include "plan/refuse.hpp"
#include "python/known_tables.hpp"

namespace ropewalk::python {
namespace {

using Words = std::vector<std::uint64_t>;

// Never destroyed, since Python may drop a Rope at any time.
std::map<std::int64_t, std::weak_ptr<KeptRope>>& ropes() {
  static auto* const all = new std::map<std::int64_t, std::weak_ptr<KeptRope>>;
  return *all;
}

/// All that sets one Rope's calls and tables apart from another's.
Words identity_of(const Frequencies& frequencies, const std::vector<double>& factors) {
  Words words{factors.size(),
              frequencies.pairing ? 1 + static_cast<std::uint64_t>(*frequencies.pairing) : 0,
              static_cast<std::uint64_t>(frequencies.head_size.value_or(0)),
              static_cast<std::uint64_t>(frequencies.position_limit.value_or(0)),
              frequencies.is_axial ? 1U : 0U,
              std::bit_cast<std::uint64_t>(frequencies.magnitude)};
  for (const auto* numbers : {&factors, &frequencies.radians}) {
    for (const double number : *numbers) words.push_back(std::bit_cast<std::uint64_t>(number));
  }
  return words;
}

/// FNV-1a.
std::int64_t hash_of(const Words& words) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const std::uint64_t word : words) {
    for (int shift = 0; shift < 64; shift += 8)
      hash = (hash ^ (word >> shift & 0xff)) * 0x100000001b3U;
  }
  return static_cast<std::int64_t>(hash >> 2);
}

SharedWords row_of(const std::vector<std::int64_t>& bounds) {
  return {{bounds.begin(), bounds.end()}};
}

}  // namespace

KeptRope::KeptRope(const Frequencies& frequencies, const std::vector<double>& factors)
    : frequencies_(frequencies), factors_(factors) {
  auto [words, bounds, model] = detail::phase_steps(
      detail::table_recipe("ropewalk::Rope", frequencies, 0, factors, detail::Type::float32)
          .segments);
  model_ = model;
  steps_ = {std::move(words)};
  bounds_of_steps_ = row_of(bounds);
}

KeptRope::~KeptRope() {
  ropes().erase(number_);
  forget_tables_of(*this);
}

std::shared_ptr<KeptRope> KeptRope::make(const Frequencies& frequencies,
                                         const std::vector<double>& factors) {
  const Words identity = identity_of(frequencies, factors);
  std::int64_t number = hash_of(identity);
  for (; auto other = find(number); ++number) {
    if (identity_of(other->frequencies_, other->factors_) == identity) return other;
  }
  std::shared_ptr<KeptRope> rope(new KeptRope(frequencies, factors));
  rope->number_ = number;
  ropes()[number] = rope;
  return rope;
}

std::shared_ptr<KeptRope> KeptRope::find(std::int64_t number) {
  const auto found = ropes().find(number);
  return found == ropes().end() ? nullptr : found->second.lock();
}

detail::TableRecipe KeptRope::table_recipe(std::int64_t rows) const {
  return detail::table_recipe("ropewalk::make_table", frequencies_, rows, factors_,
                              detail::Type::float32);
}

SharedWords& KeptRope::bounds_in_table(std::int64_t rows) {
  if (const auto known = bounds_in_tables_.find(rows); known != bounds_in_tables_.end())
    return known->second;
  // Each adapter's rows are rounded up, so the table's base rows are at most their mean.
  const double mean =
      static_cast<double>(rows) / std::accumulate(factors_.begin(), factors_.end(), 0.0);
  std::int64_t enough = static_cast<std::int64_t>(std::min(mean, 0x1p53)) + 1;
  for (std::int64_t too_few = -1; enough - too_few > 1;) {
    const std::int64_t middle = (too_few + enough) / 2;
    (detail::segment_bounds(middle, factors_).back() < rows ? too_few : enough) = middle;
  }
  const std::vector<std::int64_t> bounds = detail::segment_bounds(enough, factors_);
  if (bounds.back() != rows) {
    detail::refuse("ropewalk", "the table has ", rows, " rows, which no table of this Rope's ",
                   factors_.size(), " adapters has; it needs to be all of rope.table(rows)");
  }
  return bounds_in_tables_[rows] = row_of(bounds);
}

}  // namespace ropewalk::python
