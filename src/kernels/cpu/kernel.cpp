// Compiled once for each ROPEWALK_INSTRUCTION_SET. What it includes is always inlined, so the
// linker never sees two versions of a function.
#include "kernels/cpu/kernel.hpp"

#include <cstdint>

#include "kernels/angles.hpp"
#include "kernels/tensor_steps.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"
#include "ropewalk/detail/arch/neon.hpp"
#include "ropewalk/detail/arch/x86.hpp"

namespace ropewalk::detail {
namespace {

using cpu::InstructionSet;
using Found = Lookups<std::int64_t>::Found;

constexpr InstructionSet kSet = InstructionSet::ROPEWALK_INSTRUCTION_SET;
constexpr int kVectorBytes =
    kSet == InstructionSet::avx512 ? 64 : (kSet == InstructionSet::avx2 ? 32 : 16);

// The angles and the gains of a head of this many channels fit on the stack.
constexpr std::uint32_t kKeptChannels = 4096;

/// A token, with its indices and its angles, which are found once for all its heads.
template <class T, int N>
class Token {
 public:
  std::int64_t number;
  Found found;
  Found next;  ///< For prefetching.

  ROPEWALK_FUNCTION void keep_angles(const Rotation& rotation) {
    rotation_ = &rotation;
    const AnyAngles<T, N, std::int64_t> reader(rotation);
    for (std::uint32_t index = 0; index < kKept && index * N < rotation.pairs; ++index) {
      kept_[index] = read(reader, index);
    }
  }

  template <bool IsKept>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t index) const {
    return !IsKept && ROPEWALK_RARELY(index >= kKept) ? read_again(index) : kept_[index];
  }

 private:
  static constexpr std::uint32_t kKept = kKeptChannels / (2 * N);

  template <class Reader>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> read(const Reader& reader, std::uint32_t index) const {
    const HeadShape rotary{2 * rotation_->pairs, 2 * rotation_->pairs};
    return reader.turn(
        reader.fetch(found.position, Units<N>(rotary).at(index, rotation_->interleaved)));
  }

  [[nodiscard]] __attribute__((noinline, cold, flatten)) Turn<T, N> read_again(
      std::uint32_t index) const {
    return read(AnyAngles<T, N, std::int64_t>(*rotation_), index);
  }

  const Rotation* rotation_;
  Turn<T, N> kept_[kKept];
};

ROPEWALK_FUNCTION void prefetch_angles(const Rotation& rotation, const Found& next) {
  if (rotation.steps != nullptr || !rotation.table_is_packable) return;
  for (int axis = 0; axis < rotation.axes; ++axis) {
    for (const auto* table : {&rotation.cos, &rotation.sin}) {
      cpu::prefetch((*table)[next.position.on_axis[axis]].data,
                    rotation.pairs * table->byte_strides[1]);
    }
  }
}

/// Asks for the memory that a head of the next token will use, unless a store will pass it by.
template <class V>
ROPEWALK_FUNCTION void prefetch_row(const Tensor& tensor, const Row<std::int64_t>& next) {
  const std::int64_t bytes = tensor.head.width * std::int64_t{sizeof(typename V::Element)};
  std::int64_t stored = sizeof(typename V::Element);
  if (V::kEncodes && tensor.is_encoded()) stored = is_fp8_format(tensor.encoding.format) ? 1 : 2;
  const bool can_bypass = kVectorBytes > 16 && V::kPack * stored >= 16;
  cpu::prefetch(tensor.source[next.token][next.head].data, bytes);
  if (V::kHasCache && tensor.has_cache()) {
    if (next.slot.is_padding() || (can_bypass && tensor.evict_first.cache)) return;
    const std::uint32_t x = tensor.cache.chunks.x.value();
    const auto head = tensor.cache.head_at(next.slot, next.head);
    for (std::uint32_t chunk = 0; chunk * x < tensor.head.width; ++chunk) {
      cpu::prefetch(head.displaced(chunk, tensor.cache.chunks.byte_stride).data, x * stored);
    }
  } else if (tensor.target.data != tensor.source.data &&
             !(can_bypass && tensor.evict_first.target)) {
    cpu::prefetch(tensor.target[next.token][next.head].data, bytes);
  }
}

template <class V>
ROPEWALK_FUNCTION auto factors_of(const TensorSteps<V>& steps, const Row<std::int64_t>& row) {
  using T = typename V::Element;
  RowFactors<T> factors{0, steps.load_scale(row)};
  if constexpr (V::kNormalises) {
    const auto peek = [&](std::uint32_t channel) { return steps.peek(row, channel); };
    if (steps.is_normalised()) {
      factors.norm =
          steps.norm().factor(sum_of_squares<Real<T>, V::kPack>(steps.units().width(), peek));
    }
    if (steps.chooses_scales()) {
      float largest = 0;
      for (std::uint32_t channel = 0; channel < steps.units().width(); channel += V::kPack) {
        largest = larger_magnitude(largest, largest_magnitude(peek(channel)));
      }
      factors.scale = steps.scale_for(largest);
    }
  }
  return factors;
}

/// A loop of its own for each kind of unit leaves no test of the kind inside.
template <class V, class GetTurn, class GetGains>
ROPEWALK_FUNCTION void run_row(const TensorSteps<V>& steps, const Row<std::int64_t>& row,
                               const RowFactors<typename V::Element>& factors, bool interleaved,
                               const GetTurn& get_turn, const GetGains& get_gains) {
  const auto units = steps.units();
  const auto run = [&](std::uint32_t first, std::uint32_t end, bool rotates, bool pairing) {
    for (std::uint32_t index = first; index < end; ++index) {
      const Unit unit = units.at(index, pairing, rotates);
      if constexpr (V::kNormalises && V::kHasPlainHeads) {
        if (rotates) {
          steps.normalise_and_rotate(row, unit, factors.norm, get_gains(index, unit),
                                     get_turn(index), pairing);
          continue;
        }
      }
      steps.run(
          row, unit, factors, pairing, [&] { return get_turn(index); },
          [&] { return get_gains(index, unit); });
    }
  };
  if constexpr (!V::kHasPlainHeads) {
    run(0, units.rotated(), true, interleaved);
  } else if (interleaved) {
    run(0, units.rotated(), true, true);
  } else {
    run(0, units.rotated(), true, false);
  }
  run(units.rotated(), units.count(), false, false);
}

template <class T, int N, CacheAxis C, StepAxis S>
__attribute__((noinline, flatten)) void run_tensor(const Plan& plan, const Tensor& planned,
                                                   const Token<T, N>& token) {
  constexpr bool rotates = sizeof(T) > 1 && S != StepAxis::gather;
  // A token's angles are kept as a table of floats would give them, whatever their source.
  constexpr AngleAxis angles = S == StepAxis::any ? AngleAxis::any : AngleAxis::float_table;
  using V = Variant<T, N, rotates ? angles : AngleAxis::none, C, S, std::int64_t, true>;
  // Locals cannot be changed by a store, so they stay in registers.
  const Tensor tensor = planned;
  const TensorSteps<V> steps(tensor);
  const bool interleaved = plan.rotation.interleaved;
  const bool prefetches = N > 1 && !V::kGathers && token.number + 1 < plan.tokens;
  Row<std::int64_t> row{token.number, 0, token.found.slot};

  [[maybe_unused]] Two<Reals<T, N>> kept_gains[S == StepAxis::norm ? kKeptChannels / (2 * N) : 1];
  if constexpr (S == StepAxis::norm) {
    for (std::uint32_t index = 0; index < steps.units().count(); ++index) {
      const auto gains = steps.norm().gains(steps.units().at(index, interleaved));
      kept_gains[index] = {with_plain_nans(gains.first), with_plain_nans(gains.second)};
    }
  }
  const auto get_gains = [&](auto index, [[maybe_unused]] const auto& unit) -> decltype(auto) {
    if constexpr (S == StepAxis::norm) return kept_gains[index];
    if constexpr (S == StepAxis::any) return steps.norm().gains(unit);
  };
  const auto get_turn = [&](std::uint32_t index) {
    return token.template turn<V::kHasPlainHeads>(index);
  };

  auto next_factors = factors_of(steps, row);
  for (; row.head < tensor.heads; ++row.head) {
    if (prefetches) prefetch_row<V>(tensor, {row.token + 1, row.head, token.next.slot});
    // While the next head's sum waits for its square root, this one's steps can go on.
    const auto factors = next_factors;
    if (row.head + 1 < tensor.heads)
      next_factors = factors_of(steps, {row.token, row.head + 1, row.slot});
    run_row(steps, row, factors, interleaved, get_turn, get_gains);
  }
}

template <class T, int N, StepAxis S>
ROPEWALK_FUNCTION void run_tensor(const Plan& plan, const CpuTensor& work,
                                  const Token<T, N>& token) {
  const auto run = [&]<CacheAxis C>() { run_tensor<T, N, C, S>(plan, work.tensor, token); };
  switch (work.cache) {
    case CacheAxis::none: return run.template operator()<CacheAxis::none>();
    case CacheAxis::simple: return run.template operator()<CacheAxis::simple>();
    case CacheAxis::any: return run.template operator()<CacheAxis::any>();
  }
}

/// Only plain heads in wide packs of the common types have variants that leave steps out.
template <class T, int N>
ROPEWALK_FUNCTION void run_tensor(const Plan& plan, const CpuTensor& work,
                                  const Token<T, N>& token) {
  const Tensor& tensor = work.tensor;
  const StepAxis steps = work.steps;
  if (steps == StepAxis::gather) {
    return run_tensor<T, N, CacheAxis::any, StepAxis::gather>(plan, tensor, token);
  }
  if constexpr (sizeof(T) > 1 && sizeof(T) < 8 && N >= (kVectorBytes > 16 ? 8 : 4)) {
    if (is_plain(tensor.head, N) && tensor.head.width <= kKeptChannels) {
      if (steps == StepAxis::plain) return run_tensor<T, N, StepAxis::plain>(plan, work, token);
      if (steps == StepAxis::norm) return run_tensor<T, N, StepAxis::norm>(plan, work, token);
    }
  }
  run_tensor<T, N, CacheAxis::any, sizeof(T) == 1 ? StepAxis::plain : StepAxis::any>(plan, tensor,
                                                                                     token);
}

template <class T, int N>
__attribute__((flatten)) void run_token(const CpuJob& job, const CpuTensors& tensors,
                                        std::int64_t number) {
  const Plan& plan = job.plan;
  Token<T, N> token;
  token.number = number;
  if (job.lookups.find(number, token.found)) return;
  if (number + 1 == plan.tokens || job.lookups.find(number + 1, token.next)) token.next = {};
  if constexpr (sizeof(T) > 1) {
    if (plan.rotation.enabled) {
      token.keep_angles(plan.rotation);
      if (N > 1) prefetch_angles(plan.rotation, token.next);
    }
  }
  for (int i = 0; i < tensors.count; ++i) {
    const bool only_has_cache = plan.gathers || tensors.at[i].tensor.target.data == nullptr;
    if (!only_has_cache || !token.found.slot.is_padding())
      run_tensor<T, N>(plan, tensors.at[i], token);
  }
}

template <class T, int N>
TokenKernel kernel_for(Plan& plan, int widest) {
  if constexpr (N > 1) {
    if (widest < N) return kernel_for<T, (N > 4 ? N / 2 : 1)>(plan, widest);
  }
  plan.rotation.table_is_packable = table_is_packable(plan, N, Alignment::free);
  return run_token<T, N>;
}

}  // namespace

template <>
TokenKernel choose_token_kernel<kSet>(Plan& plan) {
  return visit_element(plan.type, [&]<class T>(T /*element*/) {
    constexpr int widest = kVectorBytes / (sizeof(T) == 1 ? 1 : sizeof(Real<T>));
    return kernel_for<T, widest>(plan, widest_pack(plan, Alignment::free));
  });
}

}  // namespace ropewalk::detail
