// Compiled once for each ROPEWALK_INSTRUCTION_SET. What it includes is inlined or private, so the
// linker never sees two versions of a function.
#include "kernels/cpu/kernel.hpp"

#include <cstdint>
#include <type_traits>

#include "kernels/angles.hpp"
#include "kernels/cpu/own_variant.hpp"
#include "kernels/cpu/plain_unit.hpp"
#include "kernels/cpu/staged.hpp"
#include "kernels/take_steps.hpp"
#include "plan/packs.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

using cpu::InstructionSet;
using Found = Lookups<std::int64_t>::Found;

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

  /// For a head of at most kKeptChannels.
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t index) const {
    return kept_[index];
  }

  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> any_turn(std::uint32_t index) const {
    return ROPEWALK_RARELY(index >= kKept) ? read_again(index) : kept_[index];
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
  if (rotation.steps != nullptr || !rotation.table_is_packable || rotation.cos_gap.bytes != 0)
    return;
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

template <class V, class T = typename V::Element>
ROPEWALK_FUNCTION Real<T> norm_factor(const TensorSteps<V>& steps, const Row<std::int64_t>& row) {
  if constexpr (V::kNormalises) {
    const auto peek = [&](std::uint32_t channel) { return widen<T>(steps.peek(row, channel)); };
    if (steps.is_normalised())
      return steps.norm().factor(sum_of_squares<Real<T>, V::kPack>(steps.units().width(), peek));
  }
  return 0;
}

/// The norm's factors for a pack of heads, of one block each. Head by head, a CPU would spend a
/// quarter of its time waiting for the last additions and the square root.
template <class V, class E = Real<typename V::Element>, int N = V::kPack>
ROPEWALK_FUNCTION Elements<E, N> norms_from(const TensorSteps<V>& steps, Row<std::int64_t> row,
                                            std::uint32_t heads) {
  Elements<Pack<E, N>, N> columns;
  for (int i = 0; i < N; ++i, ++row.head) {
    const auto peek = [&](std::uint32_t channel) {
      return widen<typename V::Element>(steps.peek(row, channel));
    };
    columns.at[i] = columnwise_squares<E, N>(0, row.head < heads ? steps.units().width() : 0, peek);
  }
  auto norms = bit_cast<Elements<E, N>>(sums_by_halves<E, N>([&](int i) { return columns.at[i]; }));
  for (E& norm : norms.at) norm = steps.norm().factor(norm);
  return norms;
}

/// Calls run(row) for each head of a token.
template <class V, class Token, class Run>
ROPEWALK_FUNCTION void for_each_row(const Plan& plan, const Tensor& tensor, const Token& token,
                                    const Run& run) {
  const bool prefetches = V::kPack > 1 && !V::kGathers && token.number + 1 < plan.tokens;
  for (std::uint32_t head = 0; head < tensor.heads; ++head) {
    if (prefetches) prefetch_row<V>(tensor, {token.number + 1, head, token.next.slot});
    run(Row<std::int64_t>{token.number, head, token.found.slot});
  }
}

/// The steps that need no scratch memory, on any head.
template <class T, int N, StepAxis S>
__attribute__((noinline, flatten)) void run_any_tensor(const Plan& plan, const Tensor& planned,
                                                       const Token<T, N>& token) {
  using V = OwnVariant<T, N, S == StepAxis::encoded ? AngleAxis::any : AngleAxis::none,
                       CacheAxis::any, S>;
  // Locals cannot be changed by a store, so they stay in registers.
  const Tensor tensor = planned;
  const TensorSteps<V> steps(tensor);
  const bool interleaved = plan.rotation.interleaved;
  for_each_row<V>(plan, tensor, token, [&](const Row<std::int64_t>& row) {
    const Real<T> factor = norm_factor(steps, row);
    const float scale = steps.load_scale(row);
    for (std::uint32_t index = 0; index < steps.units().count(); ++index) {
      const Unit unit = steps.units().at(index, interleaved);
      auto packs = steps.load(row, unit);
      if constexpr (V::kGathers) packs = steps.decode(packs, scale);
      take_steps(
          steps, {steps.is_normalised(), unit.rotates, interleaved}, packs,
          [&](const auto& norm, auto& x) { x = normalised<T, N>(x, factor, norm.gains(unit)); },
          [&] { return token.any_turn(index); });
      steps.store(row, steps.destinations(row.slot, unit), unit, packs, scale);
    }
  });
}

/// A norm and a rotation, or just one of them, on plain heads.
template <class T, int N, CacheAxis C, StepAxis S>
__attribute__((noinline, flatten)) void run_plain_tensor(const Plan& plan, const Tensor& planned,
                                                         const Token<T, N>& token) {
  using Registers = PlainUnit<T, N>;
  // A token's angles are kept as a table of floats would give them, whatever their source.
  using Narrow = OwnVariant<T, N, AngleAxis::float_table, CacheAxis::none, S>;
  using V = OwnVariant<T, Registers::kPack, AngleAxis::float_table, C, StepAxis::plain>;
  const Tensor tensor = planned;
  const TensorSteps<Narrow> narrow(tensor);
  const TensorSteps<V> steps(tensor);
  const auto units = steps.units();
  const bool interleaved = plan.rotation.interleaved;

  typename Registers::Factors turns[kKeptChannels / (2 * V::kPack)];
  for (std::uint32_t index = 0; index < units.rotated(); ++index) {
    turns[index] = Registers::factors(index, interleaved, [&](auto i) { return token.turn(i); });
  }
  [[maybe_unused]] typename Registers::Factors gains[kNormBlock / (2 * V::kPack)];
  [[maybe_unused]] Elements<Real<T>, N> norms;
  if constexpr (S == StepAxis::norm) {
    for (std::uint32_t index = 0; index < units.count(); ++index) {
      gains[index] = Registers::factors(
          index, false, [&](auto i) { return narrow.norm().gains(narrow.units().at(i, false)); });
    }
  }

  for_each_row<V>(plan, tensor, token, [&](const Row<std::int64_t>& row) {
    if constexpr (S == StepAxis::norm) {
      if (row.head % N == 0) norms = norms_from(narrow, row, tensor.heads);
    }
    // A loop of its own for each kind of unit leaves no test of the kind inside.
    const auto run = [&](std::uint32_t first, std::uint32_t end, bool rotates, bool pairing) {
      for (std::uint32_t index = first; index < end; ++index) {
        const Unit unit = units.at(index, pairing, rotates);
        Registers x(steps.load(row, unit));
        if constexpr (S == StepAxis::norm) x.normalise(norms.at[row.head % N], gains[index]);
        steps.store(row, steps.destinations(row.slot, unit), unit,
                    rotates ? x.rotated(turns[index], pairing) : x.unrotated(), 1);
      }
    };
    if (interleaved) {
      run(0, units.rotated(), true, true);
    } else {
      run(0, units.rotated(), true, false);
    }
    run(units.rotated(), units.count(), false, false);
  });
}

template <class T, int N, StepAxis S>
ROPEWALK_FUNCTION void run_plain_tensor(const Plan& plan, const CpuTensor& work,
                                        const Token<T, N>& token) {
  const auto run = [&]<CacheAxis C>() { run_plain_tensor<T, N, C, S>(plan, work.tensor, token); };
  switch (work.cache) {
    case CacheAxis::none: return run.template operator()<CacheAxis::none>();
    case CacheAxis::simple: return run.template operator()<CacheAxis::simple>();
    case CacheAxis::any: return run.template operator()<CacheAxis::any>();
  }
}

template <class T, int N>
ROPEWALK_FUNCTION void run_tensor(const Plan& plan, const CpuTensor& work,
                                  const Token<T, N>& token) {
  const auto& [tensor, cache, steps, plain_pack, staging] = work;
  if (staging.heads != 0) {
    constexpr auto set = kSet == InstructionSet::avx512 ? InstructionSet::avx2 : kSet;
    return run_staged<set>(plan, work, N, token.number, token.found);
  }
  if (steps == StepAxis::gather) return run_any_tensor<T, N, StepAxis::gather>(plan, tensor, token);
  // Only wide packs of the common types have variants for plain heads.
  constexpr int narrowest = kVectorBytes > 16 && !std::is_same_v<T, bfloat16> ? 8 : 4;
  if constexpr (sizeof(T) > 1 && sizeof(T) < 8 && N >= narrowest) {
    if (plain_pack >= PlainUnit<T, N>::kPack) {
      if (steps == StepAxis::plain && tensor.head.width <= kKeptChannels)
        return run_plain_tensor<T, N, StepAxis::plain>(plan, work, token);
      if (steps == StepAxis::norm && tensor.head.width <= kNormBlock)
        return run_plain_tensor<T, N, StepAxis::norm>(plan, work, token);
    }
  }
  run_any_tensor<T, N, sizeof(T) == 1 ? StepAxis::plain : StepAxis::encoded>(plan, tensor, token);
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
    if (plan.rotation.enabled && !plan.rotation.shifts) {
      token.keep_angles(plan.rotation);
      if (N > 1) prefetch_angles(plan.rotation, token.next);
    }
  }
  for (int i = 0; i < tensors.count; ++i) {
    const Tensor& tensor = tensors.at[i].tensor;
    const bool only_has_cache =
        plan.gathers || (tensor.has_slots() && tensor.target.data == nullptr);
    if (!only_has_cache || !token.found.slot.is_padding())
      run_tensor<T, N>(plan, tensors.at[i], token);
  }
}

template <class T, int N>
TokenKernel kernel_for(Plan& plan, int widest) {
  if constexpr (N > 1) {
    if (widest < N) {
      // AVX2 keeps narrow arithmetic, since portable code cannot fuse a product in hardware.
      if constexpr (kSet == InstructionSet::avx512 ||
                    (kSet == InstructionSet::avx2 && sizeof(T) == 1)) {
        return nullptr;
      } else {
        return kernel_for<T, (N > 4 ? N / 2 : 1)>(plan, widest);
      }
    }
  }
  plan.rotation.table_is_packable = table_is_packable(plan, N, Alignment::free);
  return run_token<T, N>;
}

}  // namespace

template <>
TokenKernel choose_token_kernel<kSet>(Plan& plan, int widest) {
  return visit_element(plan.type, [&]<class T>(T /*element*/) {
    return kernel_for<T, kVectorBytes / (sizeof(T) == 1 ? 1 : sizeof(Real<T>))>(plan, widest);
  });
}

}  // namespace ropewalk::detail
