#pragma once

#include <cstdint>

#include "plan/plan.hpp"

// The threads of the channel mapping. From slowest to fastest they go by run of
// tokens, tensor, token, head and lane. A run is one token, or enough to give each tensor whole
// warps.
namespace ropewalk::detail {

/// The threads that serve one tensor of one token: `groups` groups of `lanes`. Group g takes heads
/// g, g + groups, and so on.
struct TensorThreads {
  Divisor lanes;
  std::uint32_t groups = 0;
  std::uint32_t heads = 0;
};

struct ThreadOrder {
  std::uint32_t run_tokens = 1;
  std::uint32_t run_threads = 0;
  std::uint32_t begins[kMaxTensors] = {};  ///< Each tensor's first thread in a run.
  TensorThreads divisions[kMaxTensors];
};

/// A thread takes one unit of `heads` heads.
ThreadOrder order_threads(const Plan& plan, std::uint32_t pack, std::uint32_t heads,
                          std::uint32_t warp);

/// What one thread is to do. An idle one only fills up a warp, and repeats another's loads.
template <class Int>
struct Work {
  Int token;
  int tensor;
  std::uint32_t group;
  std::uint32_t lane;
  bool is_idle;
};

/// A ThreadOrder as a kernel reads it, for the tokens of one launch.
template <class Int, int Tensors, bool HasRuns>
class ThreadFinder {
 public:
  ThreadFinder(const ThreadOrder& order, int tensors, std::int64_t first_token,
               [[maybe_unused]] std::uint32_t tokens)
      : first_token_(static_cast<Int>(first_token)), run_threads_(order.run_threads) {
    for (int i = 0; i < Tensors; ++i) {
      if (i > 0) later_begins_[i - 1] = i < tensors ? order.begins[i] : UINT32_MAX;
      if constexpr (HasRuns) {
        const auto& division = order.divisions[i];
        if (i < tensors) runs_.token_threads[i] = Divisor(division.groups * division.lanes.value());
        runs_.tokens = order.run_tokens;
        runs_.last_token = tokens - 1;
      }
    }
  }

  /// division_of(i) is tensor i's TensorThreads.
  template <class Warp, class DivisionOf>
  ROPEWALK_FUNCTION Work<Int> find(std::uint32_t thread, [[maybe_unused]] const Warp& warp,
                                   const DivisionOf& division_of) const {
    auto [token, offset] = run_threads_.divide(thread);
    int tensor = 0;
    std::uint32_t begin = 0;
    ROPEWALK_UNROLL
    for (int i = 1; i < Tensors; ++i) {
      const bool has_begun = offset >= later_begins_[i - 1];
      if (HasRuns ? warp.agreed(has_begun) : has_begun) {
        tensor = i;
        begin = later_begins_[i - 1];
      }
    }
    offset -= begin;
    bool is_idle = false;
    if constexpr (HasRuns) {
      const auto [in_run, rest] = runs_.token_threads[tensor].divide(offset);
      token = token * runs_.tokens + in_run;
      offset = rest;
      is_idle = in_run >= runs_.tokens || token > runs_.last_token;
      if (is_idle) token = runs_.last_token;
    }
    const auto& division = division_of(tensor);
    const auto [group, lane] = division.lanes.divide(offset);
    return {static_cast<Int>(first_token_ + token), tensor, group, lane,
            is_idle || (!HasRuns && group >= division.groups)};
  }

 private:
  struct Runs {
    Divisor token_threads[Tensors];
    std::uint32_t tokens;
    std::uint32_t last_token;
  };

  Int first_token_;
  Divisor run_threads_;
  std::uint32_t later_begins_[Tensors - 1];
  Maybe<HasRuns, Runs> runs_;
};

}  // namespace ropewalk::detail
