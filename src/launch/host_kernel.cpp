// Compiled once for each ROPEWALK_INSTRUCTION_SET. What it includes is always inlined, so the
// linker never sees two versions of a function.
#include "launch/host_kernel.hpp"

#include <cstdint>
#include <type_traits>

#include "blocks/pipeline.hpp"
#include "plan/types.hpp"
#include "primitives/prefetch.hpp"

namespace ropewalk::detail {
namespace {

constexpr InstructionSet kSet = InstructionSet::ROPEWALK_INSTRUCTION_SET;
constexpr int kVectorBytes =
    kSet == InstructionSet::avx512 ? 64 : (kSet == InstructionSet::avx2 ? 32 : 16);

// The angles of a token are kept on the stack, up to this many. Wider rows count as uneven.
constexpr std::uint32_t kKeptPairs = 2048;

// Rows are looped over in a lean copy for each common kind of stream, or else in a general one.
constexpr Features kAnyNorm = kNorm | kFloatGains;
using LeanCopies = FeatureSets<0, kCache | kRagged, kAnyNorm, kHalfSplit, kInterleaved,
                               kHalfSplit | kCache | kRagged, kHalfSplit | kAnyNorm,
                               kHalfSplit | kAnyNorm | kCache | kRagged, kAnyWrite, kAnyGather>;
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
    if (token + 1 < plan.tokens) prefetch_rows_of(token + 1);
    return {};
  }

  template <Features F>
  [[nodiscard]] ROPEWALK_FUNCTION Turn<T, N> turn(std::uint32_t index) const {
    return !has(F, kUneven) || index < kKept ? kept_[index] : read(index);
  }

 private:
  static constexpr std::uint32_t kKept = kKeptPairs / N;

  ROPEWALK_FUNCTION void prefetch_rows_of(std::int64_t token) const {
    Position<kAnyWrite> next;
    if (rotation_->steps != nullptr || N == 1 || find_position(*rotation_, token, next)) return;
    for (int axis = 0; axis < rotation_->axes; ++axis) {
      for (const AngleRows* rows : {&rotation_->cos, &rotation_->sin}) {
        prefetch(
            reinterpret_cast<std::uintptr_t>(rows->data + next.on_axis[axis] * rows->row_stride),
            rotation_->table_is_packable ? rotation_->pairs * rows->pair_stride : 0);
      }
    }
  }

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

/// Without the instruction for it, a streamed store is an ordinary one.
template <class Place>
ROPEWALK_FUNCTION bool skips_the_caches(const Place& place, std::int64_t pack_bytes) {
  return kSet != InstructionSet::portable && pack_bytes >= 16 && place.is_streamed;
}

/// Asks for the memory that this head of the next token will use.
template <class T, int N, Features F>
ROPEWALK_FUNCTION void prefetch_next_token(const Stream& stream, const Row& row,
                                           const Slot& next_slot) {
  const std::int64_t bytes = stream.width * std::int64_t{sizeof(T)};
  const auto next = [&](const Rows& rows) {
    return reinterpret_cast<std::uintptr_t>(address_of<T, N, F>(rows, row, 0)) + rows.token_stride;
  };
  prefetch(next(stream.source), bytes);
  const std::int64_t stored = is_quantised<F>(stream) ? 1 : sizeof(T);
  if (!has(F, kCache) && stream.target.data != stream.source.data &&
      !skips_the_caches(stream.target, N * stored)) {
    prefetch(next(stream.target), bytes);
  }
  if (has(F, kCache) && stream.cache.data != nullptr && next_slot.page >= 0 &&
      !skips_the_caches(stream.cache, N * stored)) {
    prefetch(reinterpret_cast<std::uintptr_t>(
                 address_of<T, F>(stream.cache, {0, row.head, next_slot}, 0)),
             stream.cache.x.value() * stored);
  }
}

/// A token, with all that its indices say.
template <class T, int N>
struct Token {
  std::int64_t number;
  Slot slot;
  Slot next_slot;
  TokenAngles<T, N> angles;
};

template <class T, int N, Features F, int Depth>
ROPEWALK_FUNCTION void write_heads(const Stream& stream, bool interleaved, const Token<T, N>& token,
                                   const Batch<Depth>& batch) {
  // Rows are summed in whole vectors whatever N is, so a narrower path gives the same bits.
  constexpr int lanes = kVectorBytes / sizeof(Real<T>);
  if (N > 1)
    repeat<Depth>(
        [&](int i) { prefetch_next_token<T, N, F>(stream, batch.row(i), token.next_slot); });
  auto factors = load_factors<T, F>(stream, batch);
  const auto for_share = [&](int i, const auto& visit) {
    for_share_of_row<T, lanes, is_lean(F) && N == lanes>(stream, batch.row(i), {}, N > 1, visit);
  };
  reduce_rows<T, lanes, F>(stream, {}, for_share, factors);
  for (std::uint32_t index = 0; index < units_in(stream, N); ++index) {
    const Unit unit = unit_of<N, F>(stream, interleaved, index);
    finish_units<T, N, F>(
        stream, interleaved, batch, unit, load_units<T, N, F>(stream, batch, unit), factors,
        [&](auto...) { return load_weights<T, N, F>(stream.norm, unit); },
        [&](auto...) { return token.angles.template turn<F>(index); });
  }
}

template <class T, int N, Features F>
__attribute__((noinline, flatten)) void run_stream(const Plan& plan, const Stream& original,
                                                   const Token<T, N>& token) {
  // A local copy cannot be changed by a store, so it stays in registers.
  const Stream stream = original;
  if (is_lean(F) && has(F, kCache) && stream.cache.data == nullptr) __builtin_unreachable();
  // While one head's sum waits for its square root, another's can go on.
  constexpr int depth = is_lean(F) && has(F, kNorm) ? 2 : 1;
  for (std::uint32_t head = 0; head < stream.heads; head += depth) {
    auto batch = batch_of<depth>(token.number, head, 1, stream.heads);
    batch.slot = token.slot;
    if constexpr (has(F, kGather)) {
      for (std::uint32_t index = 0; index < units_in(stream, N); ++index) {
        gather_unit<T, N, F>(stream, batch.row(0), unit_of<N, F>(stream, false, index));
      }
    } else {
      write_heads<T, N, F>(stream, is_interleaved<F>(plan.rotation), token, batch);
    }
  }
}

template <class T, int N>
Fault run_token(const HostJob& job, std::int64_t number) {
  const Plan& plan = *job.plan;
  Token<T, N> token;
  token.number = number;
  if constexpr (sizeof(T) > 1) {
    if (plan.rotation.enabled) {
      if (const Fault fault = token.angles.find(plan, number)) return fault;
    }
  }
  if (const Fault fault = find_slot(plan.addressing, number, token.slot)) return fault;
  if (find_slot(plan.addressing, number + 1, token.next_slot)) token.next_slot = {};
  for (int i = 0; i < plan.stream_count; ++i) {
    const Stream& stream = plan.streams[i];
    if (token.slot.page < 0 && (plan.gathers || stream.target.data == nullptr)) continue;
    visit_covering(Copies<T, N>{}, job.features[i], [&]<Features F>() {
      run_stream<T, N, F | kFar | kStreams>(plan, stream, token);
    });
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
