// Decode attention over a paged cache of any format, in two ways that give the same bits: after
// rope_and_cache, and as one kernel that takes the prologue's steps itself, with
// <ropewalk/device.hpp>.
#pragma once

#include <cmath>
#include <ropewalk/device.hpp>
#include <ropewalk/ropewalk.hpp>

namespace example {

namespace device = ropewalk::device;
using ropewalk::bfloat16;
using Exec = Kokkos::DefaultExecutionSpace;
using Team = Kokkos::TeamPolicy<Exec>::member_type;
template <class Data>
using View = Kokkos::View<Data, Kokkos::LayoutRight>;

constexpr bool kOnGpu = !Kokkos::SpaceAccessibility<Exec, Kokkos::HostSpace>::accessible;

// A layer of Qwen3-8B.
constexpr int kQueryHeads = 32;
constexpr int kKvHeads = 8;
constexpr int kGroup = kQueryHeads / kKvHeads;  // The query heads that share one KV head.
constexpr int kHeadSize = 128;
constexpr int kPageSize = 16;
constexpr double kEpsilon = 1e-6;
constexpr double kBase = 1e6;

using Heads = View<bfloat16** [kHeadSize]>;  // [sequences, heads, head_size]
using Cache = ropewalk::PagedCache<Exec::memory_space>;

/// What one decode step works on. Each sequence has one new token.
struct Step {
  Heads q, k, v, out;
  View<bfloat16*> q_weight, k_weight;
  ropewalk::PhaseSteps<Exec::memory_space> phase_steps;
  Cache cache;
  View<int**> block_table;
  View<int*> lengths;    // They include the new token.
  View<int*> positions;  // Of the new tokens: lengths - 1.
};

/// Neighbouring channels that a lane reads together. It takes wider packs of keys, since it has
/// no sums to hold for their channels.
constexpr int kKeyPack = 32;
constexpr int kValuePack = 16;

/// Divides body(0) to body(count - 1) among all of a team's lanes, and waits for them.
template <class Body>
KOKKOS_INLINE_FUNCTION void share_out(const Team& team, int count, const Body& body) {
  Kokkos::parallel_for(Kokkos::TeamVectorRange(team, count), body);
  team.team_barrier();
}

/// A team attends for one KV head of one sequence, so it reads each key and value once for the
/// whole group of query heads. It takes the sequence a tile at a time, with an online softmax.
class Attention {
 public:
  /// Without `with_prologue`, step.q is ready and the cache already holds the new token.
  Attention(const Exec& exec, const Step& step, bool with_prologue)
      : step_(step),
        key_rows_(device::keys_of<bfloat16>(exec, step.cache)),
        value_rows_(device::values_of<bfloat16>(exec, step.cache)),
        with_prologue_(with_prologue) {}

  void launch(const Exec& exec) const {
    Kokkos::TeamPolicy<Exec> teams(exec, step_.q.extent_int(0) * kKvHeads, kOnGpu ? kGroup : 1,
                                   kOnGpu ? kTile / kGroup : 1);
    teams.set_scratch_size(kLevel, Kokkos::PerTeam(sizeof(Scratch) + alignof(Scratch)));
    // Without the hint, CUDA gets a functor of this size through constant memory, which is slow.
    constexpr auto hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight;
    Kokkos::parallel_for("example::decode_attention", Kokkos::Experimental::require(teams, hint),
                         *this);
  }

  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const int sequence = team.league_rank() / kKvHeads;
    const int kv_head = team.league_rank() % kKvHeads;
    const int level = kLevel;  // team_scratch takes a reference, and a GPU has no copy of kLevel.
    auto& scratch = *static_cast<Scratch*>(
        team.team_scratch(level).get_shmem_aligned(sizeof(Scratch), alignof(Scratch)));

    start(team, sequence, kv_head, scratch);
    if (with_prologue_) prologue(team, sequence, kv_head, scratch);

    const int length = step_.lengths(sequence);
    for (int first = 0; first < length; first += kTile) {
      score_keys(team, sequence, kv_head, first, length, scratch);
      update_softmax(team, scratch);
      add_values(team, kv_head, scratch);
    }
    finish(team, sequence, kv_head, scratch);
  }

 private:
  static constexpr int kLevel = kOnGpu ? 0 : 1;  // On a CPU, level 0 has only 32 KiB.
  static constexpr int kTile = 128;              // Tokens at a time, and a GPU team's lanes.
  static constexpr int kPacks = kHeadSize / kValuePack;
  static constexpr int kParts = kTile / kPacks;  // Each part sums every kParts-th token's value.

  struct Scratch {
    alignas(16) bfloat16 q[kGroup][kHeadSize];
    bfloat16 k[kHeadSize];
    device::Slot slots[kTile];
    float weights[kGroup][kTile];  // A tile's scores, and then exp(score - largest).
    float largest[kGroup];         // The largest score so far.
    float total[kGroup];           // The sum of the weights so far.
    float decay[kGroup];           // By how much this tile's `largest` shrinks the earlier weights.
    float sums[kGroup][kValuePack][kParts][kPacks];  // Of weight * value; free of bank conflicts.
  };
  template <class Data>
  using ScratchView = Kokkos::View<Data, Kokkos::LayoutRight, Exec::scratch_memory_space,
                                   Kokkos::MemoryTraits<Kokkos::Unmanaged>>;

  /// What rope_and_cache does, for this team's heads. No other team reads the rows that it writes.
  KOKKOS_FUNCTION void prologue(const Team& team, int sequence, int kv_head,
                                Scratch& scratch) const {
    const int position = step_.positions(sequence);
    const auto angles = device::angles_at(step_.phase_steps, position);
    const ScratchView<bfloat16[kGroup][kHeadSize]> q(scratch.q[0]);
    device::rms_norm(team, q, step_.q_weight, kEpsilon);
    device::rotate(team, q, angles);

    const ScratchView<bfloat16[kHeadSize]> k(scratch.k);
    const auto v = Kokkos::subview(step_.v, sequence, kv_head, Kokkos::ALL);
    const device::Slot slot = device::slot_at(key_rows_, step_.block_table, sequence, position);
    device::rms_norm(team, k, step_.k_weight, kEpsilon);
    device::rotate(team, k, angles);
    device::write_row(team, key_rows_, slot, kv_head, k);
    device::write_row(team, value_rows_, slot, kv_head, v);
  }

  KOKKOS_FUNCTION void start(const Team& team, int sequence, int kv_head, Scratch& scratch) const {
    share_out(team, kHeadSize, [&](int channel) {
      for (int h = 0; h < kGroup; ++h) {
        scratch.q[h][channel] = step_.q(sequence, kv_head * kGroup + h, channel);
        for (auto& part : scratch.sums[h][channel / kPacks]) part[channel % kPacks] = 0;
      }
      if (with_prologue_) scratch.k[channel] = step_.k(sequence, kv_head, channel);
      if (channel < kGroup) {
        scratch.largest[channel] = -INFINITY;
        scratch.total[channel] = 0;
      }
    });
  }

  /// A lane for each token. Past the sequence's end, lanes repeat its last token with no weight.
  KOKKOS_FUNCTION void score_keys(const Team& team, int sequence, int kv_head, int first,
                                  int length, Scratch& scratch) const {
    const float scale = 1 / sqrtf(kHeadSize);
    share_out(team, kTile, [&](int token) {
      const bool exists = first + token < length;
      const int place = exists ? first + token : length - 1;
      const auto slot = device::slot_at(key_rows_, step_.block_table, sequence, place);
      float dots[kGroup] = {};
      for (int channel = 0; channel < kHeadSize; channel += kKeyPack) {
        const auto k = device::read_pack<kKeyPack>(key_rows_, slot, kv_head, channel);
        for (int h = 0; h < kGroup; ++h) {
          for (int i = 0; i < kKeyPack; ++i) dots[h] += scratch.q[h][channel + i] * k[i];
        }
      }
      for (int h = 0; h < kGroup; ++h)
        scratch.weights[h][token] = exists ? dots[h] * scale : -INFINITY;
      scratch.slots[token] = slot;
    });
  }

  /// A thread, with its lanes, for each query head.
  KOKKOS_FUNCTION static void update_softmax(const Team& team, Scratch& scratch) {
    Kokkos::parallel_for(Kokkos::TeamThreadRange(team, kGroup), [&](int h) {
      const auto tokens = Kokkos::ThreadVectorRange(team, int{kTile});
      float* weights = scratch.weights[h];
      const float before = scratch.largest[h];
      float largest = 0;
      Kokkos::parallel_reduce(
          tokens, [&](int token, float& most) { most = fmaxf(most, weights[token]); },
          Kokkos::Max<float>(largest));
      largest = fmaxf(largest, before);
      float total = 0;
      Kokkos::parallel_reduce(
          tokens,
          [&](int token, float& sum) {
            weights[token] = expf(weights[token] - largest);
            sum += weights[token];
          },
          total);
      Kokkos::single(Kokkos::PerThread(team), [&] {
        scratch.decay[h] = expf(before - largest);
        scratch.total[h] = scratch.total[h] * scratch.decay[h] + total;
        scratch.largest[h] = largest;
      });
    });
    team.team_barrier();
  }

  /// A lane for each pack of each part.
  KOKKOS_FUNCTION void add_values(const Team& team, int kv_head, Scratch& scratch) const {
    share_out(team, kParts * kPacks, [&](int lane) {
      const int part = lane / kPacks;
      const int pack = lane % kPacks;
      float sums[kGroup][kValuePack] = {};
      for (int token = part; token < kTile; token += kParts) {
        const auto v = device::read_pack<kValuePack>(value_rows_, scratch.slots[token], kv_head,
                                                     pack * kValuePack);
        for (int h = 0; h < kGroup; ++h) {
          for (int i = 0; i < kValuePack; ++i) sums[h][i] += scratch.weights[h][token] * v[i];
        }
      }
      for (int h = 0; h < kGroup; ++h) {
        for (int i = 0; i < kValuePack; ++i) {
          float& sum = scratch.sums[h][i][part][pack];
          sum = sum * scratch.decay[h] + sums[h][i];
        }
      }
    });
  }

  KOKKOS_FUNCTION void finish(const Team& team, int sequence, int kv_head,
                              const Scratch& scratch) const {
    share_out(team, kHeadSize, [&](int channel) {
      for (int h = 0; h < kGroup; ++h) {
        float sum = 0;
        for (const auto& part : scratch.sums[h][channel % kValuePack]) {
          sum += part[channel / kValuePack];
        }
        step_.out(sequence, kv_head * kGroup + h, channel) = sum / scratch.total[h];
      }
    });
  }

  Step step_;
  device::CacheRows<bfloat16> key_rows_;
  device::CacheRows<bfloat16> value_rows_;
  bool with_prologue_;
};

/// The host call that Attention::prologue stands in for. It leaves step.q and step.k as they are.
inline void call_prologue(const Exec& exec, const Step& step, const Heads& q_out) {
  ropewalk::rope_and_cache(exec, ropewalk::into(q_out, step.q), step.k, step.v,
                           ropewalk::computed_angles(step.phase_steps, step.positions), step.cache,
                           ropewalk::block_table(step.block_table, step.lengths),
                           {.q_norm = ropewalk::RmsNorm{step.q_weight, kEpsilon},
                            .k_norm = ropewalk::RmsNorm{step.k_weight, kEpsilon},
                            .store_k = false});
}

}  // namespace example
