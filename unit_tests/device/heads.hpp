#pragma once

#include <cmath>
#include <ropewalk/device.hpp>

#include "support/views.hpp"

// Kernels that call a device function for each head of a few tokens.
namespace ropewalk::test {

inline constexpr int kFewTokens = 3;
inline constexpr int kFewHeads = 2;

template <class Data, class Exec, class... Extents>
auto varied(int seed, Extents... extents) {
  std::vector<double> values(1009);
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = 3 * std::sin(seed + 0.7 * double(i * i));
  return filled<Data, Exec>(values, extents...);
}

template <class View>
std::string bytes_of(const View& view) {
  const auto elements = elements_of(view);
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(elements[0])};
}

template <bool AllHeads, class Rows>
KOKKOS_FUNCTION auto row_of(const Rows& rows, int token, [[maybe_unused]] int head) {
  if constexpr (AllHeads) {
    return Kokkos::subview(rows, token, Kokkos::ALL, Kokkos::ALL);
  } else {
    return Kokkos::subview(rows, token, head, Kokkos::ALL);
  }
}

/// Calls step(token, head, row) from one thread, or step(token, head, row, member) from a team.
/// With `AllAtOnce`, a row is all the heads of a token.
template <class Exec, bool AllAtOnce = false, class Rows, class Step>
void for_each_head(bool by_teams, const Rows& rows, const Step& step) {
  const int heads = AllAtOnce ? 1 : static_cast<int>(rows.extent(1));
  if (!by_teams) {
    Kokkos::parallel_for(
        Kokkos::RangePolicy<Exec>(0, kFewTokens * heads), KOKKOS_LAMBDA(int i) {
          step(i / heads, i % heads, row_of<AllAtOnce>(rows, i / heads, i % heads));
        });
    return;
  }
  using Policy = Kokkos::TeamPolicy<Exec>;
  const int threads = kIsHost<Exec> ? std::min(Exec().concurrency(), 2) : 5;
  Kokkos::parallel_for(
      Policy(kFewTokens * heads, threads, 8),
      KOKKOS_LAMBDA(const typename Policy::member_type& member) {
        const int i = member.league_rank();
        step(i / heads, i % heads, row_of<AllAtOnce>(rows, i / heads, i % heads), member);
      });
}

}  // namespace ropewalk::test
