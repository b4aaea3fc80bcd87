#pragma once

#include <cmath>

#include "cache.hpp"

// What a row should hold, in float64, from the definition.
namespace ropewalk::perf {

inline constexpr double kNormEpsilon = 1e-6;

KOKKOS_INLINE_FUNCTION float norm_weight(int channel) {
  return 0.75F + static_cast<float>(channel % 8) / 16;
}

/// How a tensor's noise was changed on its way.
template <class Exec>
struct Recipe {
  Noise noise;
  int width;
  bool norm = false;
  int rotary_dim = 0;
  bool interleaved = false;
  Dense<std::int64_t**, Exec> positions{};  ///< [1 or 3 axes, tokens]; pair i uses axis i mod 3.
  Dense<std::int64_t*, Exec> adapters{};
  Dense<std::int64_t*, Exec> order{};  ///< The token of each row, if they were sorted.
  bool shares_one_head = false;
};

template <class T>
struct InCache {
  PageAccess<T> pages;
  const std::int64_t* slots;
  int first = 0;

  KOKKOS_FUNCTION float operator()(std::int64_t row, int head, int channel) const {
    return pages.get(slots[row], head, first + channel);
  }
};

template <class Exec, class Found>
struct RowCheck {
  Recipe<Exec> recipe;
  Found found;
  std::int64_t heads;
  double tolerance;

  // The count of wrong rows is in the low 32 bits of the sum, and a checksum above them.
  KOKKOS_FUNCTION void operator()(std::int64_t i, std::uint64_t& sum) const {
    const std::int64_t row = i / heads;
    const auto head = static_cast<int>(i % heads);
    const std::int64_t token = recipe.order.size() == 0 ? row : recipe.order(row);
    const auto input = [&](int d) -> double {
      return recipe.noise(token, recipe.shares_one_head ? 0 : head, d);
    };
    double squares = 0;
    for (int d = 0; recipe.norm && d < recipe.width; ++d) squares += input(d) * input(d);
    const double rms = sqrt(squares / recipe.width + kNormEpsilon);
    const auto value = [&](int d) {
      return recipe.norm ? input(d) * norm_weight(d) / rms : input(d);
    };
    bool is_wrong = false;
    const auto expect = [&](int d, double exact, double size) {
      const float result = found(row, head, d);
      is_wrong = is_wrong || !(fabs(result - exact) <= tolerance * size);
      sum += scramble(recipe.noise.bits(token, head, d) + detail::bit_cast<std::uint32_t>(result))
             << 32;
    };

    const int pairs = recipe.rotary_dim / 2;
    for (int pair = 0; pair < pairs; ++pair) {
      const int axis = recipe.positions.extent(0) == 1 ? 0 : pair % 3;
      const double factor = recipe.adapters.size() == 0 ? 1 : 1 << recipe.adapters(token);
      const double angle = recipe.positions(axis, token) / factor * pow(kBase, -1.0 * pair / pairs);
      const int a = recipe.interleaved ? 2 * pair : pair;
      const int b = recipe.interleaved ? a + 1 : a + pairs;
      const double size = fabs(value(a)) + fabs(value(b)) + 1e-3;
      expect(a, value(a) * cos(angle) - value(b) * sin(angle), size);
      expect(b, value(b) * cos(angle) + value(a) * sin(angle), size);
    }
    for (int d = recipe.rotary_dim; d < recipe.width; ++d)
      expect(d, value(d), fabs(value(d)) + 1e-3);
    sum += is_wrong ? 1 : 0;
  }
};

/// Adds the verdict on `found`, which is [tokens, heads, recipe.width]. A plain copy must be exact.
template <class T, class Exec, class Found>
void judge(Outcome& outcome, const Exec& exec, const Recipe<Exec>& recipe, const Found& found,
           std::int64_t tokens, std::int64_t heads, bool fp8 = false) {
  double tolerance =
      std::is_same_v<T, float> ? 2e-6 : (std::is_same_v<T, float16> ? 0x1p-9 : 0x1.1p-7);
  if (!recipe.norm && recipe.rotary_dim == 0) tolerance = 0;
  std::uint64_t sum = 0;
  Kokkos::parallel_reduce(
      "perf::check", Range<Exec>(exec, 0, tokens * heads),
      RowCheck<Exec, Found>{recipe, found, heads, tolerance + (fp8 ? 0x1.1p-4 : 0)}, sum);
  outcome.wrong += static_cast<std::uint32_t>(sum);
  outcome.checksum += sum >> 32;
}

}  // namespace ropewalk::perf
