#pragma once

#include "reference.hpp"

// The operations as an application's author would first write them.
namespace ropewalk::perf::plain {

template <int Rank, class Exec>
using Grid =
    Kokkos::MDRangePolicy<Exec, Kokkos::Rank<Rank, Kokkos::Iterate::Right, Kokkos::Iterate::Right>>;

template <class Exec>
Grid<3, Exec> grid(const Exec& exec, int tokens, int heads, int channels) {
  return Grid<3, Exec>(exec, {0, 0, 0}, {tokens, heads, channels});
}

/// Copies each token's cosines and sines out of the table.
template <class Exec, class T>
void look_up(const Exec& exec, const Dense<const float**, Exec>& table,
             const Dense<std::int64_t*, Exec>& positions, const Dense<T**, Exec>& cos,
             const Dense<T**, Exec>& sin) {
  const int pairs = cos.extent_int(1);
  Kokkos::parallel_for(
      "plain::look_up", Grid<2, Exec>(exec, {0, 0}, {cos.extent_int(0), pairs}),
      KOKKOS_LAMBDA(int t, int pair) {
        cos(t, pair) = table(positions(t), pair);
        sin(t, pair) = table(positions(t), pairs + pair);
      });
}

/// A token reads the table at its position plus its offset, if there are any.
template <class Exec, class T>
void rope(const Exec& exec, const Heads<T, Exec>& x, const Dense<const float**, Exec>& table,
          const Dense<std::int64_t*, Exec>& positions, const Dense<std::int64_t*, Exec>& offsets,
          bool interleaved) {
  const int pairs = table.extent_int(1) / 2;
  Kokkos::parallel_for(
      "plain::rope", grid(exec, x.extent_int(0), x.extent_int(1), pairs),
      KOKKOS_LAMBDA(int t, int h, int pair) {
        const std::int64_t row = positions(t) + (offsets.size() == 0 ? 0 : offsets(t));
        const float cos = table(row, pair);
        const float sin = table(row, pairs + pair);
        T& a = x(t, h, interleaved ? 2 * pair : pair);
        T& b = x(t, h, interleaved ? 2 * pair + 1 : pairs + pair);
        const float first = a * cos - b * sin;
        b = b * cos + a * sin;
        a = first;
      });
}

template <class Exec, class T>
void rms_norm(const Exec& exec, const Heads<T, Exec>& x, const Dense<T*, Exec>& weight) {
  const int width = x.extent_int(2);
  Kokkos::parallel_for(
      "plain::rms_norm", Grid<2, Exec>(exec, {0, 0}, {x.extent_int(0), x.extent_int(1)}),
      KOKKOS_LAMBDA(int t, int h) {
        float squares = 0;
        for (int d = 0; d < width; ++d) squares += x(t, h, d) * x(t, h, d);
        const float factor =
            1 / sqrtf(squares / static_cast<float>(width) + static_cast<float>(kNormEpsilon));
        for (int d = 0; d < width; ++d) x(t, h, d) = x(t, h, d) * factor * weight(d);
      });
}

template <class Exec, class T>
void write(const Exec& exec, const Heads<T, Exec>& x, const PageAccess<T>& pages,
           const Dense<std::int64_t*, Exec>& slots, int first = 0) {
  Kokkos::parallel_for(
      "plain::write", grid(exec, x.extent_int(0), x.extent_int(1), x.extent_int(2)),
      KOKKOS_LAMBDA(int t, int h, int d) { pages.set(slots(t), h, first + d, x(t, h, d)); });
}

/// A `rope` of one head serves all.
template <class Exec, class T>
void concat(const Exec& exec, const Heads<T, Exec>& whole, const Heads<T, Exec>& nope,
            const Heads<T, Exec>& rope) {
  const int split = nope.extent_int(2);
  Kokkos::parallel_for(
      "plain::concat", grid(exec, whole.extent_int(0), whole.extent_int(1), whole.extent_int(2)),
      KOKKOS_LAMBDA(int t, int h, int d) {
        whole(t, h, d) =
            d < split ? nope(t, h, d) : rope(t, rope.extent(1) == 1 ? 0 : h, d - split);
      });
}

}  // namespace ropewalk::perf::plain
