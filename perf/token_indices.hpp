#pragma once

#include "inputs.hpp"

namespace ropewalk::perf {

/// The positions, adapters and slots of every set.
template <class Exec>
struct TokenIndices {
  using Ids = Dense<std::int64_t*, Exec>;

  Ids all_axes;  ///< Three positions for each row, axis after axis.
  Ids positions;
  std::vector<std::int64_t> host_slots;
  Ids slots;
  Dense<int*, Exec> block_table;
  Dense<int*, Exec> lengths;

  // Every set has the same adapters. Sorted by adapter, adapter j has the rows from starts[j].
  Ids adapters;
  Ids sorted_tokens;
  Ids sorted_positions;
  std::vector<std::int64_t> starts = std::vector<std::int64_t>(kAdapters + 1);

  explicit TokenIndices(const Setup<Exec>& setup) {
    const std::int64_t pages = setup.shape.pages(setup.sets);
    std::mt19937_64 random(setup.seed);
    const auto drawn = draw_below(random, kPositions, 3 * setup.rows());
    all_axes = to_view<Exec>(drawn);
    positions = setup.rows_of(all_axes, 0, setup.rows());
    if (setup.shape.angles == Source::stacked) add_adapters(setup, random, drawn);
    host_slots = shuffled(random, setup.shape.decodes ? 0 : pages * setup.shape.page_size);
    host_slots.resize(setup.rows());
    if (setup.shape.decodes) add_block_table(setup, random, pages);
    slots = to_view<Exec>(host_slots);
  }

  [[nodiscard]] auto axes_of(std::int64_t first, std::int64_t count, int axes) const {
    return Kokkos::View<std::int64_t**, Kokkos::LayoutStride, Exec>(
        all_axes.data() + first, Kokkos::LayoutStride(axes, positions.size(), count, 1));
  }

  [[nodiscard]] Dense<std::int64_t**, Exec> axes(int count) const {
    return Dense<std::int64_t**, Exec>(all_axes.data(), count, positions.size());
  }

 private:
  void add_adapters(const Setup<Exec>& setup, std::mt19937_64& random,
                    const std::vector<std::int64_t>& drawn) {
    const std::int64_t tokens = setup.shape.tokens();
    const auto chosen = draw_below(random, kAdapters, tokens);
    std::vector<std::int64_t> order(tokens);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](auto a, auto b) { return chosen[a] < chosen[b]; });
    for (int j = 0; j < kAdapters; ++j)
      starts[j + 1] = starts[j] + std::count(chosen.begin(), chosen.end(), j);
    std::vector<std::int64_t> sorted(setup.rows());
    for (std::int64_t row = 0; row < setup.rows(); ++row)
      sorted[row] = drawn[row / tokens * tokens + order[row % tokens]];
    adapters = to_view<Exec>(chosen);
    sorted_tokens = to_view<Exec>(order);
    sorted_positions = to_view<Exec>(sorted);
  }

  void add_block_table(const Setup<Exec>& setup, std::mt19937_64& random, std::int64_t pages) {
    const Case& shape = setup.shape;
    const std::int64_t columns = shape.pages_per_sequence();
    const std::int64_t last = shape.seq_len - 1;
    const auto order = shuffled(random, pages);
    std::vector<int> table(setup.rows() * columns);
    for (std::int64_t row = 0; row < setup.rows(); ++row) {
      for (std::int64_t column = 0; column < columns; ++column) {
        table[row * columns + column] =
            static_cast<int>(order[(row + column * shape.batch) % pages]);
      }
      host_slots[row] =
          table[row * columns + last / shape.page_size] * shape.page_size + last % shape.page_size;
    }
    block_table = to_view<Exec>(table);
    lengths = to_view<Exec>(std::vector<int>(setup.rows(), static_cast<int>(shape.seq_len)));
  }
};

}  // namespace ropewalk::perf
