#pragma once

#include <cstdint>

#include "ropewalk/detail/divisor.hpp"
#include "ropewalk/detail/strided_view.hpp"

// From a slot's number to its place in a paged cache, and on to a channel there.
namespace ropewalk::detail {

/// Stands for a member that a kernel does not need. Using it does not compile.
struct Absent {};

template <bool IsPresent, class Member>
using Maybe = std::conditional_t<IsPresent, Member, Absent>;

template <bool IsPresent, class Member>
ROPEWALK_FUNCTION Maybe<IsPresent, Member> maybe([[maybe_unused]] const Member& member) {
  if constexpr (IsPresent) {
    return member;
  } else {
    return {};
  }
}

template <class Int>
struct BasicSlot {
  std::make_signed_t<Int> page = -1;  ///< Negative for padding.
  Int offset = 0;

  [[nodiscard]] ROPEWALK_FUNCTION bool is_padding() const { return page < 0; }
};

template <class Int>
class PageSize {
 public:
  explicit PageSize(std::int64_t slots)
      : slots_(static_cast<Int>(slots)),
        divisor_(static_cast<std::uint32_t>(slots < INT32_MAX ? slots : INT32_MAX)) {}

  [[nodiscard]] ROPEWALK_FUNCTION std::int64_t slots() const { return slots_; }

  /// The page and the offset of a slot's number, or of a place in a sequence. It is not negative.
  [[nodiscard]] ROPEWALK_FUNCTION BasicSlot<Int> slot_of(std::int64_t number) const {
    if constexpr (sizeof(Int) == 8) {
      if ((number | slots_) >> 31 != 0) return {number / slots_, number % slots_};
    }
    const auto [page, offset] = divisor_.divide(static_cast<std::uint32_t>(number));
    return {static_cast<std::int32_t>(page), offset};
  }

 private:
  Int slots_;
  Divisor divisor_;
};

/// A head is stored in chunks of x channels. Only x-packed pages have more than one.
template <class Int>
struct Chunks {
  Divisor x;
  Int byte_stride = 0;
};

/// The keys or the values of a cache, in any layout.
template <class E, class Int = std::int64_t, bool IsContiguous = false>
struct PagedView {
  StridedView<E, 4, Int, IsContiguous> first_chunk;  ///< [pages, page_size, heads, x]
  Maybe<!IsContiguous, Chunks<Int>> chunks{};

  template <class Other, class OtherInt = Int, bool OtherIsContiguous = IsContiguous>
  [[nodiscard]] ROPEWALK_FUNCTION auto as() const {
    PagedView<Other, OtherInt, OtherIsContiguous> view{
        first_chunk.template as<Other, OtherInt, OtherIsContiguous>()};
    if constexpr (!OtherIsContiguous) {
      view.chunks = {chunks.x, static_cast<OtherInt>(chunks.byte_stride)};
    }
    return view;
  }

  using Head = StridedView<E, 1, Int, IsContiguous>;

  [[nodiscard]] ROPEWALK_FUNCTION Head head_at(const BasicSlot<Int>& slot,
                                               std::uint32_t head) const {
    return first_chunk[slot.page][slot.offset][head];
  }

  [[nodiscard]] ROPEWALK_FUNCTION Head from(const BasicSlot<Int>& slot, std::uint32_t head,
                                            std::uint32_t channel) const {
    return from(head_at(slot, head), channel);
  }

  /// The channels from `channel` to the end of its chunk.
  [[nodiscard]] ROPEWALK_FUNCTION Head from(const Head& row, std::uint32_t channel) const {
    if constexpr (IsContiguous) {
      return row.from(channel);
    } else {
      const auto [chunk, within] = chunks.x.divide(channel);
      return row.displaced(chunk, chunks.byte_stride).from(within);
    }
  }
};

}  // namespace ropewalk::detail
