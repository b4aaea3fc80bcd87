#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <ropewalk/ropewalk.hpp>
#include <string>
#include <vector>

#include "support/spaces.hpp"

namespace ropewalk::test {

/// A suite that runs on every execution space, with ordinary Views.
template <class Exec>
struct SpaceTest : testing::Test {};

struct SpaceNames {
  template <class Exec>
  static std::string GetName(int /*index*/) {  // NOLINT(readability-identifier-naming)
    return Exec::name();
  }
};

template <class Data, class Exec>
using Dense = Kokkos::View<Data, Kokkos::LayoutRight, typename Exec::memory_space>;

/// A View that holds `values` in row-major order, repeated as often as it takes.
template <class Data, class Exec, class Value = double, class... Extents>
Dense<Data, Exec> filled(const std::vector<Value>& values, Extents... extents) {
  Dense<Data, Exec> view("test", static_cast<std::size_t>(extents)...);
  const auto host = Kokkos::create_mirror_view(view);
  using Element = typename Dense<Data, Exec>::value_type;
  for (std::size_t i = 0; i < host.size(); ++i) {
    host.data()[i] = static_cast<Element>(values[i % values.size()]);
  }
  Kokkos::deep_copy(view, host);
  return view;
}

template <class Exec, class Index = std::int64_t>
Dense<Index*, Exec> indices(const std::vector<std::int64_t>& values) {
  return filled<Index*, Exec>(values, values.size());
}

/// The elements of a contiguous View, in the order of its memory.
template <class View>
auto elements_of(const View& view) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  return std::vector<typename View::non_const_value_type>(host.data(), host.data() + host.size());
}

template <class View>
std::vector<double> values_of(const View& view) {
  const auto elements = elements_of(view);
  return {elements.begin(), elements.end()};
}

inline auto near(const std::vector<double>& expected, double tolerance) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

}  // namespace ropewalk::test

// NOLINTBEGIN(bugprone-macro-parentheses): Name is declared here.
#define ROPEWALK_SPACE_SUITE(Name) \
  template <class Exec>            \
  using Name = SpaceTest<Exec>;    \
  TYPED_TEST_SUITE(Name, Spaces::As<testing::Types>, SpaceNames)
// NOLINTEND(bugprone-macro-parentheses)
