#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arch/abort.hpp"
#include "ropewalk/detail/convert.hpp"
#include "ropewalk/detail/view_adapter.hpp"

// Between the Views and teams of the device functions, and the steps, which work on packs.
namespace ropewalk::detail {

template <class V>
concept IsView = Kokkos::is_view<V>::value;

/// ropewalk's own type for the elements of a View.
template <class View>
using ElementOf = std::conditional_t<kTypeOf<View> == Type::float16, float16,
                                     std::conditional_t<kTypeOf<View> == Type::bfloat16, bfloat16,
                                                        typename View::non_const_value_type>>;

template <class View>
inline constexpr bool kHoldsReals = (kTypeOf<View> >= Type::float16) &&
                                    (kTypeOf<View> <= Type::float64);

template <class View>
inline constexpr bool kIsHead = kRankOf<View> == 1 && kHoldsReals<View>;

/// One head, or several as [heads, width].
template <class View>
struct Heads {
  static_assert(kHoldsReals<View> && (kRankOf<View> == 1 || kRankOf<View> == 2),
                "ropewalk: heads must be a floating-point View: [width], or [heads, width]");
  static constexpr bool kAreSeveral = kRankOf<View> == 2;

  const View& view;

  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t count() const {
    return kAreSeveral ? view.extent(0) : 1;
  }
  [[nodiscard]] KOKKOS_FUNCTION std::uint32_t width() const {
    return view.extent(kAreSeveral ? 1 : 0);
  }

  KOKKOS_FORCEINLINE_FUNCTION auto operator[]([[maybe_unused]] std::uint32_t head) const {
    if constexpr (kAreSeveral) {
      return [ this, head ](std::uint32_t channel) -> auto& { return view(head, channel); };
    } else {
      return [this](std::uint32_t channel) -> auto& { return view(channel); };
    }
  }
};

// An element is copied whole first, or a GPU would move its bytes one by one.
template <class Row>
KOKKOS_FORCEINLINE_FUNCTION auto bits_at(const Row& row, std::uint32_t i) {
  const auto element = row(i);
  return bit_cast<Bits<decltype(element), 1>>(element);
}

template <class Row, class Word, int Words>
KOKKOS_FORCEINLINE_FUNCTION void set_bits(const Row& row, std::uint32_t i,
                                          const Pack<Word, Words>& bits) {
  row(i) = bit_cast<std::remove_reference_t<decltype(row(i))>>(bits);
}

/// An element of E, for arithmetic on T.
template <class T, class E>
KOKKOS_FORCEINLINE_FUNCTION Reals<T, 1> as_real(const Bits<E, 1>& bits) {
  static_assert(sizeof(E) <= sizeof(Real<T>),
                "ropewalk: angles and weights may be double only if the head is");
  return convert<Real<T>>(widen<E>(bits));
}

/// For an index that may be unsigned, and a limit that is not negative.
template <class Index>
KOKKOS_FORCEINLINE_FUNCTION bool is_less(Index index, std::int64_t limit) {
  return static_cast<std::common_type_t<Index, std::int64_t>>(index) <
         static_cast<std::common_type_t<Index, std::int64_t>>(limit);
}

KOKKOS_FORCEINLINE_FUNCTION void require(bool condition, const char* message) {
  if (ROPEWALK_RARELY(!condition)) abort_with(message);
}

/// Stands for the team of a thread that works alone.
struct Alone {
  KOKKOS_FUNCTION void team_barrier() const {}
};

template <class Member, class Body>
KOKKOS_FORCEINLINE_FUNCTION void share_out([[maybe_unused]] const Member& member,
                                           std::uint32_t count, const Body& body) {
  if constexpr (std::is_same_v<Member, Alone>) {
    for (std::uint32_t i = 0; i < count; ++i) body(i);
  } else {
    Kokkos::parallel_for(Kokkos::TeamVectorRange(member, count), body);
  }
}

}  // namespace ropewalk::detail
