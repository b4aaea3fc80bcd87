// Compiled once for each ROPEWALK_INSTRUCTION_SET. What it includes is always inlined, so the
// linker never sees two versions of a function.
#include "launch/host_kernel.hpp"

#include <cstdint>
#include <type_traits>

#include "blocks/pipeline.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

constexpr InstructionSet kSet = InstructionSet::ROPEWALK_INSTRUCTION_SET;
constexpr int kVectorBytes =
    kSet == InstructionSet::avx512 ? 64 : (kSet == InstructionSet::avx2 ? 32 : 16);

// The same for every instruction set, so that all of them sum a row in the same order.
constexpr int kReductionPack = 8;

// The angles of a token are kept on the stack, up to this many. Wider rows count as uneven.
constexpr std::uint32_t kKeptPairs = 2048;

// Rows are looped over in a lean copy for each common kind of stream, or else in a general one.
// A lean copy that can rotate is reached only by streams that do.
using LeanCopies = FeatureSets<0, kCache | kRagged, kNorm, kHalfSplit, kInterleaved, kHalfSplit | kCache | kRagged,
                               kHalfSplit | kNorm | kCache | kRagged, kAnyWrite, kAnyGather>;
using GeneralCopies = FeatureSets<kAnyWrite, kAnyGather>;
using ByteCopies = FeatureSets<kAnyCopy, kAnyCopy | kGather>;

template <class T, int N>
using Copies = std::conditional_t<
    sizeof(T) == 1, ByteCopies,
    std::conditional_t<(N * sizeof(Real<T>) >= (kVectorBytes > 16 ? 32 : 16) && sizeof(T) < 8),
                       LeanCopies, GeneralCopies>>;

/// The angles of one token, found once for all its heads.
template <class T, int N>
class TokenAngles {
 public:
  ROPEWALK_FUNCTION Fault find(const Plan& plan, std::int64_t token) {
    rotation_ = &plan.rotation;
    if (const Fault fault = find_position(*rotation_, token, position_)) return fault;
    for (std::uint32_t index = 0; index < kKept && index * N < rotation_->pairs; ++index) {
      kept_[index] = read(index);
    }
    return {};
  }

  template <Features F>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t index) const {
    return !has(F, kUneven) || index < kKept ? kept_[index] : read(index);
  }

 private:
  static constexpr std::uint32_t kKept = kKeptPairs / N;

  [[nodiscard]] __attribute__((noinline)) Turn<T, N> read(std::uint32_t index) const {
    Stream rotary;
    rotary.width = rotary.rotary_dim = 2 * rotation_->pairs;
    const Unit unit = unit_of<N, kPairings>(rotary, rotation_->interleaved, index);
    if (rotation_->axes > 1 || !rotation_->table_is_packable || N == 1) {
      return AngleReader<T, N, kAnyWrite>{*rotation_, position_, unit}.turn();
    }
    constexpr Features one_axis = kAnyWrite & ~kPerPair;
    const Position<one_axis> position{{position_.on_axis[0]}, position_.adapter};
    return AngleReader<T, N, one_axis>{*rotation_, position, unit}.turn();
  }

  const Rotation* rotation_;
  Position<kAnyWrite> position_;
  Turn<T, N> kept_[kKept];
};

/// Asks for the same row of the next token. A CPU's own prefetcher stops at every page boundary.
ROPEWALK_FUNCTION void prefetch_next_token(const Rows& rows, const Row& row, std::int64_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(start_of(rows, row)) + rows.token_stride;
  for (std::int64_t line = 0; line < bytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be past the end.
    __builtin_prefetch(reinterpret_cast<const void*>(start + line), 0, 2);
  }
}

template <class T, int N, Features F>
__attribute__((noinline, flatten)) void run_stream(const Plan& plan, const Stream& original,
                                                   Row row, const TokenAngles<T, N>& angles) {
  const Stream stream =
      original;  // A local copy cannot be changed by a store, so stays in registers.
  if (has(F, kPairings) && !has(F, kUneven) && stream.rotary_dim == 0) __builtin_unreachable();
  const bool interleaved = is_interleaved<F>(plan.rotation);
  const std::uint32_t units = units_in(stream, N);
  for (; row.head < stream.heads; ++row.head) {
    if constexpr (has(F, kGather)) {
      for (std::uint32_t index = 0; index < units; ++index) {
        gather_unit<T, N, F>(stream, row, unit_of<N, F>(stream, false, index));
      }
    } else {
      if (N > 1) prefetch_next_token(stream.source, row, stream.width * std::int64_t{sizeof(T)});
      if (N > 1 && F == 0) prefetch_next_token(stream.target, row, stream.width * std::int64_t{sizeof(T)});
      RowFactors<T> of_row{1, load_scale<F>(stream, row)};
      const auto for_share = [&](const auto& visit) {
        for_share_of_row<T, kReductionPack>(stream, row, {}, N > 1, visit);
      };
      reduce_row<T, kReductionPack, F>(stream, {}, for_share, of_row);
      for (std::uint32_t index = 0; index < units; ++index) {
        const Unit unit = unit_of<N, F>(stream, interleaved, index);
        UnitFactors<T, N> of_unit{};
        if constexpr (has(F, kPairings)) {
          if (unit.rotates) of_unit.turn = angles.template turn<F>(index);
        }
        if constexpr (has(F, kNorm)) {
          if (stream.norm.enabled) of_unit.gains = load_gains<T, N>(stream.norm, unit);
        }
        finish_unit<T, N, F>(stream, interleaved, row, unit,
                             load<T, N, F>(stream.source, row, unit), of_row, of_unit);
      }
    }
  }
}

template <class T, int N>
Fault run_token(const HostJob& job, std::int64_t token) {
  const Plan& plan = *job.plan;
  Row row{token, 0, {}};
  TokenAngles<T, N> angles;
  if constexpr (sizeof(T) > 1) {
    if (plan.rotation.enabled) {
      if (const Fault fault = angles.find(plan, token)) return fault;
    }
  }
  if (const Fault fault = find_slot(plan.addressing, token, row.slot)) return fault;
  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    if (row.slot.page < 0 && (plan.gathers || stream.target.data == nullptr)) continue;
    visit_covering(Copies<T, N>{}, job.features[i],
                   [&]<Features F>() { run_stream<T, N, F>(plan, stream, row, angles); });
  }
  return {};
}

template <class T, int N>
HostJob job_for(Plan& plan, int widest) {
  if constexpr (N > 1) {
    if (widest < N) return job_for<T, (N > 4 ? N / 2 : 1)>(plan, widest);
  }
  plan.rotation.table_is_packable = table_is_packable(plan, N, false);
  HostJob job{&plan, run_token<T, N>, {}};
  for (int i = 0; i < plan.stream_count; ++i) {
    job.features[i] = features_of(plan, plan.streams[i], N);
    if (plan.streams[i].rotary_dim > 2 * kKeptPairs) job.features[i] |= kUneven;
  }
  return job;
}

}  // namespace

template <>
HostJob make_host_job<kSet>(Plan& plan) {
  return visit_element(plan.type, [&]<class T>(T /*element*/) {
    constexpr int lanes = kVectorBytes / (sizeof(T) == 1 ? 1 : sizeof(Real<T>));
    return job_for<T, lanes>(plan, widest_pack(plan, false));
  });
}

}  // namespace ropewalk::detail
