#pragma once

#include <array>
#include <cstdint>

#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::detail {

inline constexpr int kAbsent = -1;
inline constexpr std::int64_t kSwizzledSlots = 4;

/// For each axis of a PageLayout's array, the View's axis that it is.
using Axes = std::array<int, kMaxRank>;

Axes axes_of(PageOrder order);
const char* name_of(PageOrder order);
Array arrange(const char* operation, const Array& view, const Axes& axes);

/// The channels of a head.
std::int64_t width_of(const PageLayout& layout);

/// In bytes and up to 16, of each head of a GroupFormat and of its channels in bfloat16.
std::int64_t alignment_of(const PageLayout& layout);

PageLayout grouped_layout(const char* operation, PageOrder order, const Quantised& pages);
PageLayout entry_layout(const char* operation, const Array& entries, const EntryFormat& format);

}  // namespace ropewalk::detail
