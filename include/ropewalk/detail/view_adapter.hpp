#pragma once

#include <cstdint>
#include <type_traits>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/detail/element_types.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"

// From Kokkos's types to their erased descriptions, with the requirements that types can show.
namespace ropewalk::detail {

template <class Exec, class Space>
inline constexpr bool kCanReach = Kokkos::SpaceAccessibility<Exec, Space>::accessible;

template <class Space>
inline constexpr Accessible kReach{kCanReach<Kokkos::DefaultHostExecutionSpace, Space>,
                                   kCanReach<Kokkos::DefaultExecutionSpace, Space>};

template <class View>
struct ViewAdapter {
  static_assert(Kokkos::is_view<View>::value, "ropewalk: this argument must be a Kokkos::View");

  using Space = typename View::memory_space;
  using Element = typename View::non_const_value_type;
  static constexpr int kRank = static_cast<int>(View::rank);
  static constexpr Type kType = type_of<Element>();
  static constexpr bool kIsWritable = !std::is_const_v<typename View::value_type>;
  static constexpr bool kIsBatch = false;

  static_assert(kType != Type::none, "ropewalk: this View's element type is not supported");

  static Array describe(const View& view) {
    Array array{const_cast<Element*>(view.data()), kType, kReach<Space>, kRank};
    if constexpr (kRank > 0) {
      static_assert(kRank <= kMaxRank, "ropewalk: no argument has a rank above 5");
      for (int axis = 0; axis < kRank; ++axis) {
        array.extent[axis] = static_cast<std::int64_t>(view.extent(axis));
        array.stride[axis] = static_cast<std::int64_t>(view.stride(axis));
      }
    }
    return array;
  }
};

template <class View>
inline constexpr int kRankOf = ViewAdapter<View>::kRank;

template <class View>
inline constexpr Type kTypeOf = ViewAdapter<View>::kType;

template <class View>
Array describe(const View& view) {
  return ViewAdapter<View>::describe(view);
}

template <int Rank, class View>
Array describe_indices(const View& view) {
  static_assert(is_index(kTypeOf<View>), "ropewalk: indices must be integers of 32 or 64 bits");
  static_assert(Rank != 1 || kRankOf<View> == 1, "ropewalk: these indices must have rank 1");
  static_assert(Rank != 2 || kRankOf<View> == 2, "ropewalk: these indices must have rank 2");
  return describe(view);
}

template <class First, class... Others>
struct Narrowest {
  using Space = First;
};

template <class First, class Second, class... Others>
struct Narrowest<First, Second, Others...> {
  static constexpr bool kFirstIsShared = kReach<First>.host && kReach<First>.device;
  static_assert((kReach<First>.host && kReach<Second>.host) ||
                    (kReach<First>.device && kReach<Second>.device),
                "ropewalk: no execution space can reach all of these Views");
  using Space =
      typename Narrowest<std::conditional_t<kFirstIsShared, Second, First>, Others...>::Space;
};

/// The memory space that stands for several arguments: whoever can reach it can reach them all.
template <class... Arguments>
using CommonSpace = typename Narrowest<typename Arguments::memory_space...>::Space;

template <class Exec, class Argument>
constexpr void require_accessible() {
  static_assert(kCanReach<Exec, typename Argument::memory_space>,
                "ropewalk: the execution space cannot reach an argument's memory space");
}

/// The description inside an Angles, a Slots or a PagedCache that `Exec` is to use.
template <class Exec, class Public>
const auto& description_for(const Public& object) {
  require_accessible<Exec, Public>();
  return Access::description(object);
}

template <class Exec>
Instance instance_of(const Exec& exec) {
  static_assert(Kokkos::is_execution_space<Exec>::value,
                "ropewalk: the first argument must be an execution space instance");
#ifdef KOKKOS_ENABLE_SERIAL
  if constexpr (std::is_same_v<Exec, Kokkos::Serial>) return {Backend::serial, &exec};
#endif
#ifdef KOKKOS_ENABLE_OPENMP
  if constexpr (std::is_same_v<Exec, Kokkos::OpenMP>) return {Backend::openmp, &exec};
#endif
#ifdef KOKKOS_ENABLE_THREADS
  if constexpr (std::is_same_v<Exec, Kokkos::Threads>) return {Backend::threads, &exec};
#endif
  constexpr bool is_default = std::is_same_v<Exec, Kokkos::DefaultExecutionSpace>;
  return {is_default ? Backend::device : Backend::other, &exec};
}

}  // namespace ropewalk::detail
