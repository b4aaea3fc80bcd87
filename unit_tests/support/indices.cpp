// The part of a Problem that says where tokens are: positions, angles, slots.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "support/problem.hpp"

namespace ropewalk::test {
namespace {

double real(std::int64_t value) { return static_cast<double>(value); }

std::int64_t rows_of_adapter(std::int64_t adapter) {
  return static_cast<std::int64_t>(kBaseRows * kAdapterFactors.at(adapter));
}

}  // namespace

/// cu_seqlens for the first `count` tokens, with some empty sequences.
std::vector<double> Problem::split_into_sequences(std::int64_t count) {
  std::vector<double> bounds{0};
  for (std::int64_t end = 0; end < count;) {
    end = std::min(count, end + random_.between(0, 5));
    bounds.push_back(real(end));
  }
  return bounds;
}

bool Problem::spoils(Token& token) {
  const bool wanted =
      scenario.defect == Defect::bad_indices || scenario.defect == Defect::loud_indices;
  if (!wanted || !random_.one_in(4)) return false;
  return token.is_bad = true;
}

void Problem::add_positions() {
  const Scenario& s = scenario;
  std::vector<double> entries;
  if (!s.rotates()) scenario.adapters = AdapterKind::none;
  for (Token& token : tokens) {
    if (s.adapters != AdapterKind::none) token.adapter = random_.between(0, 2);
    const std::int64_t rows = s.angles == AngleKind::computed
                                  ? std::int64_t{1} << random_.between(4, 32)
                                  : rows_of_adapter(token.adapter);
    for (std::int64_t& position : token.position) position = random_.between(0, rows - 1);
    if (s.shifts()) token.position[0] = token.position[0] / 2 * random_.pick({-1, 1});
    if (s.angles == AngleKind::by_token || s.adapters == AdapterKind::none) continue;
    const std::array<double, 3> offsets{0, kBaseRows, 3.5 * kBaseRows};
    const bool by_index = s.adapters == AdapterKind::by_index;
    entries.push_back(by_index ? real(token.adapter) : offsets.at(token.adapter));
    if (spoils(token)) entries.back() = random_.pick({-1.0, by_index ? 3 : 7.5 * kBaseRows});
  }
  if (s.angles == AngleKind::by_token) return;
  if (s.adapters != AdapterKind::none)
    adapters = arena.add_indices("adapters", {s.tokens}, entries);

  entries.clear();
  if (s.positions == PositionKind::ragged) {
    const auto bounds = split_into_sequences(s.has_padding ? s.tokens / 2 : s.tokens);
    for (Token& token : tokens) token.position[0] = 0;
    for (std::size_t b = 0; b + 1 < bounds.size(); ++b) {
      std::int64_t next = random_.between(0, kBaseRows - 5);
      entries.push_back(real(next));
      for (auto t = static_cast<std::size_t>(bounds[b]); real(std::int64_t(t)) < bounds[b + 1];
           ++t) {
        tokens[t].position[0] = next++;
      }
    }
    ragged_bounds_ = bounds;
    position_bounds = arena.add_indices("position_bounds", {std::ssize(bounds)}, bounds);
    starts = arena.add_indices("starts", {std::ssize(entries)}, entries);
    return;
  }
  const int axes = s.positions == PositionKind::ids ? 1 : 3;
  for (int axis = 0; axis < axes; ++axis) {
    for (Token& token : tokens) {
      const bool has_table = s.rotates() && s.angles != AngleKind::computed;
      const double end =
          has_table ? real(rows_of_adapter(token.adapter)) : (s.shifts() ? 0x1p31 : 0x1p32);
      entries.push_back(spoils(token) ? random_.pick({s.shifts() ? -end : -1.0, end, 0x1p40})
                                      : real(token.position.at(axis)));
    }
  }
  positions =
      arena.add_indices("positions", axes == 1 ? Shape{s.tokens} : Shape{3, s.tokens}, entries);
  const auto pairs = static_cast<int>(s.rotary_dim / 2);
  if (axes == 3) sections = {pairs - pairs / 3 - pairs / 4, pairs / 3, pairs / 4};
}

void Problem::add_angles() {
  const Scenario& s = scenario;
  const std::int64_t pairs = s.rotary_dim / 2;
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    radians.push_back(std::pow(100.0, -real(pair) / real(pairs)));
  }
  const auto fill_row = [&](const Tensor& cos_row, const Tensor& sin_row, std::int64_t position) {
    std::vector<double> cosines;
    std::vector<double> sines;
    for (const double step : radians) {
      cosines.push_back(kMagnitude * std::cos(real(position) * step));
      sines.push_back(kMagnitude * std::sin(real(position) * step));
    }
    cos_row.assign(cosines);
    sin_row.assign(sines);
  };
  if (s.angles == AngleKind::by_token) {
    cos = arena.add("cos", s.kind, {s.tokens, pairs});
    sin = arena.add("sin", s.kind, {s.tokens, pairs});
    for (std::int64_t t = 0; t < s.tokens; ++t)
      fill_row(cos.at(0, t), sin.at(0, t), tokens[t].position[0]);
  } else if (s.angles != AngleKind::computed && s.adapters == AdapterKind::none) {
    table = arena.add("table", s.table_kind(), {kBaseRows, s.rotary_dim});
    for (std::int64_t row = 0; row < kBaseRows; ++row) {
      fill_row(table.at(0, row).slice(0, 0, pairs), table.at(0, row).slice(0, pairs, pairs), row);
    }
  }
}

void Problem::add_slot_mapping() {
  const Scenario& s = scenario;
  pages_ = s.tokens / s.page_size + 2;
  const auto order = random_.permutation(pages_ * s.page_size);
  std::vector<double> entries;
  for (std::int64_t t = 0; t < s.tokens - (s.has_padding ? 1 : 0); ++t) {
    if (s.has_padding && random_.one_in(3)) {
      entries.push_back(random_.pick({-1.0, -7.0}));
      continue;
    }
    tokens[t].page = order[t] / s.page_size;
    tokens[t].offset = order[t] % s.page_size;
    entries.push_back(real(spoils(tokens[t]) ? pages_ * s.page_size : order[t]));
  }
  slots = arena.add_indices("slots", {std::ssize(entries)}, entries);
}

void Problem::add_block_table() {
  const Scenario& s = scenario;
  const std::int64_t count = std::max<std::int64_t>(s.tokens - (s.has_padding ? 1 : 0), 0);
  std::vector<double> bounds = split_into_sequences(count);
  if (s.slots == SlotKind::decode) {
    bounds.clear();
    for (std::int64_t t = 0; t <= count; ++t) bounds.push_back(real(t));
  } else if (position_bounds && !s.has_padding && s.seed % 2 == 1) {
    // As a server does, which spares the kernel a search.
    bounds = ragged_bounds_;
    slot_bounds = position_bounds;
  } else {
    slot_bounds = arena.add_indices("slot_bounds", {std::ssize(bounds)}, bounds);
  }
  const std::int64_t sequences = std::ssize(bounds) - 1;
  const std::int64_t columns = 5 / s.page_size + 1 + (s.page_size > 2 ? 1 : 0);
  pages_ = sequences * columns;
  std::vector<double> pages;
  for (const std::int64_t page : random_.permutation(pages_)) {
    pages.push_back(s.has_padding && random_.one_in(4) ? -1 : real(page));
  }
  std::vector<double> totals;
  for (std::int64_t b = 0; b < sequences; ++b) {
    const auto first = static_cast<std::int64_t>(bounds[b]);
    const auto end = static_cast<std::int64_t>(bounds[b + 1]);
    std::int64_t at =
        random_.one_in(3) ? 0 : random_.between(0, columns * s.page_size - (end - first));
    totals.push_back(real(at + end - first));
    for (std::int64_t t = first; t < end; ++t, ++at) {
      double& page = pages[b * columns + at / s.page_size];
      tokens[t].page = static_cast<std::int64_t>(page);
      tokens[t].offset = at % s.page_size;
      if (s.slots != SlotKind::decode) continue;
      if (s.has_padding && random_.one_in(4)) {
        totals.back() = 0;
        tokens[t].page = -1;
        continue;
      }
      if (spoils(tokens[t])) page = real(pages_);
      if (spoils(tokens[t])) totals.back() = random_.pick({-1.0, real(columns * s.page_size + 1)});
    }
  }
  if (s.as_page_lists) return add_page_lists(pages, totals, columns);
  block_table = arena.add_indices("block_table", {sequences, columns}, pages);
  lengths = arena.add_indices("lengths", {sequences}, totals);
}

/// A length that is out of range becomes such a length of the last page.
void Problem::add_page_lists(const std::vector<double>& table_rows,
                             const std::vector<double>& totals, std::int64_t columns) {
  const double page_size = real(scenario.page_size);
  std::vector<double> bounds{0};
  std::vector<double> pages;
  std::vector<double> in_last_page;
  for (std::int64_t b = 0; b < std::ssize(totals); ++b) {
    const double used =
        totals[b] < 0 ? 1 : std::min(std::ceil(totals[b] / page_size), real(columns));
    std::copy_n(table_rows.begin() + b * columns, static_cast<int>(used),
                std::back_inserter(pages));
    bounds.push_back(bounds.back() + used);
    in_last_page.push_back(totals[b] - (used - 1) * page_size);
  }
  indptr = arena.add_indices("indptr", {std::ssize(bounds)}, bounds);
  block_table = arena.add_indices("page_indices", {std::ssize(pages)}, pages);
  lengths = arena.add_indices("last_page_len", {std::ssize(totals)}, in_last_page);
}

}  // namespace ropewalk::test
