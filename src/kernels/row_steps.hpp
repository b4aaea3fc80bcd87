#pragma once

#include <cstdint>

#include "kernels/tensor_steps.hpp"

// Every step, on any head, by a team that keeps a token's heads in scratch memory between them.
// A Team has size(), kAddsPairwise, and for_each(outer, inner, body), which ends at a barrier.
// On a CPU it is one thread.
namespace ropewalk::detail {

template <class T, int N>
struct RowScratch {
  static constexpr std::uint32_t kChannels = kWidestExtendedHead * (sizeof(T) == 2 ? 2 : 1);
  static constexpr std::uint32_t kHeads = 64;

  Bits<T, N> packs[kChannels / N];
  Moments<Real<T>> moments[kHeads];
};

/// One tensor of one token.
template <class V, class Team, class Angles, class Found>
struct RowSteps {
  using T = typename V::Element;
  using Packs = typename V::Packs;
  static constexpr int N = V::kPack;
  using Scratch = RowScratch<T, N>;

  const Team& team;
  Scratch& scratch;
  const TensorSteps<V>& steps;
  const Angles& angles;
  const Found& found;
  typename V::Int token;

  ROPEWALK_FUNCTION void run(std::uint32_t heads) const {
    if (found.slot.is_padding() && (V::kReadsCache || !steps.has_target())) return;
    const std::uint32_t fitting = Scratch::kChannels / width();
    const std::uint32_t most = fitting < Scratch::kHeads ? fitting : Scratch::kHeads;
    const auto batch_from = [&](std::uint32_t first) {
      return Batch{first, heads - first < most ? heads - first : most};
    };

    // A norm across heads needs a pass of its own, unless they all fit.
    double squares = 0;
    if (spans_heads()) {
      for (std::uint32_t first = 0; first < heads; first += most) {
        const Batch batch = batch_from(first);
        load(batch);
        for (std::uint32_t i = 0; i < batch.count; ++i) squares += scratch.moments[i].squares;
      }
    }
    for (std::uint32_t first = 0; first < heads; first += most) {
      const Batch batch = batch_from(first);
      if (!spans_heads() || heads > most) load(batch);
      store(batch, static_cast<Real<T>>(squares));
    }
  }

 private:
  /// The heads that are in scratch memory together.
  struct Batch {
    std::uint32_t first;
    std::uint32_t count;
  };

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t width() const { return steps.units().width(); }

  [[nodiscard]] ROPEWALK_FUNCTION bool spans_heads() const {
    if constexpr (V::kExtends) return steps.norm().spans_heads();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION bool rotates_first() const {
    if constexpr (V::kExtends) return steps.norm().follows_rotation();
    return false;
  }

  [[nodiscard]] ROPEWALK_FUNCTION Bits<T, N>& kept(std::uint32_t i, std::uint32_t channel) const {
    return scratch.packs[(i * width() + channel) / N];
  }

  [[nodiscard]] ROPEWALK_FUNCTION Row<typename V::Int> row_of(const Batch& batch,
                                                              std::uint32_t i) const {
    return {token, batch.first + i, found.slot};
  }

  /// Keeps step(i, unit, rotated) for each unit of each head i. A thread takes the same unit of
  /// several heads, which share its angles.
  template <class Step>
  ROPEWALK_FUNCTION void update(const Batch& batch, bool rotates, const Step& step) const {
    const std::uint32_t units = steps.units().count();
    const std::uint32_t stride = team.size() > units ? team.size() / units : 1;
    team.for_each(stride, units, [&](std::uint32_t first, std::uint32_t index) {
      const Unit unit = steps.units().at(index, angles.interleaved);
      [[maybe_unused]] Turn<T, N> turn{};
      if constexpr (V::kRotates) {
        if (rotates && unit.rotates) turn = angles.turn(angles.fetch(found.position, unit));
      }
      const auto rotated = [&](const Packs& packs) {
        return rotates && unit.rotates ? rotate<T, N>(packs, turn, angles.interleaved) : packs;
      };
      for (std::uint32_t i = first; i < batch.count; i += stride) {
        const Packs packs = step(i, unit, rotated);
        kept(i, unit.first) = packs.first;
        kept(i, unit.second) = packs.second;
      }
    });
  }

  ROPEWALK_FUNCTION void load(const Batch& batch) const {
    update(batch, rotates_first(), [&](std::uint32_t i, const Unit& unit, const auto& rotated) {
      return rotated(steps.read(row_of(batch, i), unit));
    });
    if constexpr (V::kExtends) {
      if (!steps.is_normalised()) return;
      team.for_each(1, batch.count, [&](std::uint32_t /*only*/, std::uint32_t i) {
        scratch.moments[i] = moments_of<Real<T>, N, Team::kAddsPairwise>(
            width(), steps.norm().subtracts_mean(),
            [&](std::uint32_t channel) { return widen<T>(kept(i, channel)); });
      });
    }
  }

  ROPEWALK_FUNCTION void store(const Batch& batch, [[maybe_unused]] Real<T> all_squares) const {
    update(batch, !rotates_first(), [&](std::uint32_t i, const Unit& unit, const auto& rotated) {
      const auto row = row_of(batch, i);
      Packs packs{kept(i, unit.first), kept(i, unit.second)};
      if constexpr (V::kExtends) {
        if (steps.is_normalised()) {
          const auto [mean, squares] = scratch.moments[i];
          const Real<T> factor = steps.norm().factor(spans_heads() ? all_squares : squares);
          packs = steps.norm().apply(packs, mean, factor, row.head, unit);
        }
        packs = steps.scaled_at(found.position.on_axis[0], rotated(packs));
      } else {
        packs = rotated(packs);
      }
      steps.store(row, steps.destinations(row.slot, unit), unit, packs, steps.load_scale(row));
      return packs;
    });
    if constexpr (V::kWritesGroups) {
      if (!steps.groups() || found.slot.is_padding()) return;
      const std::uint32_t groups = steps.groups().width.divide(width()).quotient;
      team.for_each(batch.count, groups, [&](std::uint32_t i, std::uint32_t group) {
        steps.grouped_head(row_of(batch, i), steps.groups().rule)
            .template store_group<N>(group,
                                     [&](auto channel) { return as_floats<T>(kept(i, channel)); });
      });
    }
  }
};

}  // namespace ropewalk::detail
