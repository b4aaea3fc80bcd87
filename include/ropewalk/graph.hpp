#pragma once

#include <Kokkos_Core.hpp>
#include <exception>

#include "ropewalk/warm_up.hpp"

namespace ropewalk {
namespace detail {

/// capture(functor) adds a node. An exception that passed through it would never end the capture.
template <class Exec, class Calls, class Capture>
auto add_captured(const Exec& exec, const Calls& calls, const Capture& capture) {
  ropewalk::warm_up(exec);
  std::exception_ptr error;
  auto node = capture([calls, &error](const Exec& capturing) {
    try {
      calls(capturing);
    } catch (...) {
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
  return node;
}

}  // namespace detail

/// Adds the calls that calls(exec) makes to a Kokkos::Graph, after `before`, and returns their
/// node. The graph keeps a copy of `calls`, and so the Views that it holds by value.
///
/// A GPU's graph records them now, and a CPU's makes them whenever it is submitted.
template <class Node, class Exec, class Calls>
auto then_call(const Node& before, const Exec& exec, const Calls& calls) {
  static_assert(KOKKOS_VERSION >= 40700 || sizeof(Node) == 0, "then_call needs Kokkos 4.7");
  constexpr bool is_gpu = !Kokkos::SpaceAccessibility<Exec, Kokkos::HostSpace>::accessible;
  using Functor = void (*)(const Exec&);
  if constexpr (is_gpu && requires(Functor f) { before.cuda_capture(exec, f); }) {
    return detail::add_captured(exec, calls, [&](auto f) { return before.cuda_capture(exec, f); });
  } else if constexpr (is_gpu && requires(Functor f) { before.hip_capture(exec, f); }) {
    return detail::add_captured(exec, calls, [&](auto f) { return before.hip_capture(exec, f); });
  } else {
    // On SYCL, Kokkos would later wait for a recorded TeamPolicy, and throw.
    static_assert(!is_gpu, "on a GPU, then_call needs CUDA or HIP");
    return before.then_host("ropewalk::then_call", [exec, calls] {
      calls(exec);
      exec.fence("ropewalk::then_call");
    });
  }
}

}  // namespace ropewalk
