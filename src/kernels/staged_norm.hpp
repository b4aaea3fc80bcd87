#pragma once

#include <cstdint>

#include "kernels/reductions.hpp"
#include "kernels/staging.hpp"
#include "kernels/tensor_steps.hpp"

namespace ropewalk::detail {

/// The norm of heads in scratch memory. Neighbouring lanes share a head, and each takes
/// kChannelsOfALane neighbouring channels at a time, whichever of them rotate.
template <class V, class Team>
struct StagedNorm {
  using T = typename V::Element;
  using E = Real<T>;
  static constexpr int N = V::kPack;

  /// Without apply(), a unit is normalised on its way out of scratch memory. That also serves heads
  /// that are not there, and suits a CPU's registers and those of doubles.
  static constexpr bool kApplies = !Team::kIsAlone && N > 1 && sizeof(T) < 8;

  const Team& team;
  const TensorSteps<V>& steps;
  const Staging& staging;
  const StagedMemory<T, typename V::Int>& scratch;

  /// Whether apply() finds a head's moments itself, since its lanes hold all of it.
  [[nodiscard]] ROPEWALK_FUNCTION bool needs_no_measure() const {
    return kApplies && width() <= kNormBlock && !steps.normalises_across_heads();
  }

  /// Leaves each head's moments in scratch memory. load(row, c) gives N channels from c on.
  template <class Load>
  ROPEWALK_FUNCTION void measure(const HeadRange& heads, const Load& load) const {
    if (kApplies && width() <= kNormBlock) {
      // Only a norm across heads comes here, and that has no mean.
      const Channels own = channels_in(0);
      for_each_row(heads, [&](auto number, const auto& row, const auto& lanes) ROPEWALK_INLINED {
        if constexpr (kApplies) {
          const E squares = lanes.sum(pairwise_squares(values_in(row, own, lanes.is_live)));
          if (lanes.is_live && lanes.lane() == 0) scratch.moments(number).squares = squares;
        }
      });
    } else {
      for_each_row(
          heads, [&](auto row, const auto& /*staged*/, const auto& lanes) ROPEWALK_INLINED {
            const auto moments = moments_over(
                lanes, [&](auto channel) { return load(lanes.is_live ? row : 0, channel); });
            if (lanes.is_live && lanes.lane() == 0) scratch.moments(row) = moments;
          });
    }
    team.team_barrier();
  }

  /// For a norm across heads: in the heads' order, however many are in scratch memory together.
  ROPEWALK_FUNCTION void add_up(const HeadRange& heads) const {
    if (const std::uint32_t own = team.team_rank(); own < staging.tokens()) {
      auto& token = scratch.token(own);
      double squares = token.squares;
      for (std::uint32_t i = 0; i < heads.count; ++i)
        squares += scratch.moments(staging.row(own, i)).squares;
      token.squares = squares;
      token.norm_factor = steps.norm().factor(static_cast<E>(squares));
    }
    team.team_barrier();
  }

  /// What a measured head's channels are multiplied by.
  [[nodiscard]] ROPEWALK_FUNCTION E factor_of(std::uint32_t row) const {
    if (steps.normalises_across_heads()) return scratch.token(staging.token_of(row)).norm_factor;
    return steps.norm().factor(scratch.moments(row).squares);
  }

  /// The commonest norms are compiled apart, which halves their instructions.
  ROPEWALK_FUNCTION void apply(const HeadRange& heads) const {
    const auto& norm = steps.norm();
    const bool is_rms = V::kHasContiguousRows && width() <= kNormBlock && !norm.subtracts_mean() &&
                        !norm.has_bias();
    if (is_rms && norm.is_across_heads()) {
      apply_to_block<Kind::across_heads>(heads, 0);
    } else if (is_rms && norm.heads_share_weights()) {
      apply_to_block<Kind::plain>(heads, 0);
    } else {
      ROPEWALK_NO_UNROLL
      for (std::uint32_t block = 0; block < width(); block += kNormBlock)
        apply_to_block<Kind::any>(heads, block);
    }
    team.team_barrier();
  }

 private:
  enum class Kind { plain, across_heads, any };

  static constexpr int kPacks = (kChannelsOfALane + N - 1) / N;
  using Values = Pack<E, kChannelsOfALane>;
  using Packs = Elements<Bits<T, N>, kPacks>;

  /// Where a lane's packs start. One that the head does not have stands for its first.
  struct Channels {
    Elements<std::uint32_t, kPacks> of_pack;
    Elements<bool, kPacks> exists;
  };

  [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t width() const { return steps.units().width(); }

  /// Lanes take their packs in different orders, so that they meet in no bank of scratch memory.
  /// Exchanging the halves of a pairwise sum does not change it.
  [[nodiscard]] ROPEWALK_FUNCTION Channels channels_in(std::uint32_t block) const {
    const std::uint32_t rank = team.team_rank();
    const std::uint32_t lane = rank & ((1U << staging.norm_lane_bits) - 1);
    const std::uint32_t order = sizeof(Bits<T, N>) == 16 ? rank * kPacks / 8 % kPacks : 0;
    Channels channels;
    repeat<kPacks>([&](int i) {
      const std::uint32_t channel = block + lane * kChannelsOfALane + (i ^ order) * N;
      channels.exists.at[i] = channel < width();
      channels.of_pack.at[i] = channel < width() ? channel : 0;
    });
    return channels;
  }

  /// Calls body(a row's number, that row, lanes). Lanes that fill up a warp are not live, and only
  /// help to exchange values.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_row(const HeadRange& heads, const Body& body) const {
    const std::uint32_t bits = Team::kIsAlone ? 0 : staging.norm_lane_bits;
    const std::uint32_t rows = staging.row(0, heads.count);
    const std::uint32_t own = team.team_rank() >> bits;
    const std::uint32_t step = team.team_size() >> bits;
    StagedRow<T> row = scratch.row(own);
    ROPEWALK_NO_UNROLL
    for (std::uint32_t done = 0; done < rows; done += step) {
      if (team.can_leave(done + own >= rows)) break;
      body(done + own, row, Lanes<Team>{team, 1U << bits, done + own < rows});
      row.offset += step * staging.heads_pitch;
    }
  }

  template <Kind K>
  ROPEWALK_FUNCTION void apply_to_block(const HeadRange& heads, std::uint32_t block) const {
    const auto& norm = steps.norm();
    const Channels own = channels_in(block);
    const bool has_mean = K == Kind::any && norm.subtracts_mean();
    const bool has_bias = K == Kind::any && norm.has_bias();
    const bool shares_gains = K == Kind::plain || (K == Kind::any && norm.heads_share_weights());
    Values gains{};
    if (shares_gains) gains = bit_cast<Values>(norm.gains_at(0, own.of_pack));
    for_each_row(heads, [&](auto number, const auto& row, const auto& lanes) ROPEWALK_INLINED {
      number = lanes.is_live ? number : 0;
      const std::uint32_t head = heads.first + staging.head_of(number);
      if (!shares_gains) gains = bit_cast<Values>(norm.gains_at(head, own.of_pack));
      Values x = values_in(row, own, lanes.is_live);
      E factor;
      if (K == Kind::across_heads) {
        factor = scratch.token(staging.token_of(number)).norm_factor;
      } else if (K == Kind::plain || needs_no_measure()) {
        if (has_mean) x = centred_in(x, own, mean_of(lanes.sum(pairwise_total(x)), width()));
        factor = norm.factor(lanes.sum(pairwise_squares(x)));
      } else {
        if (has_mean) x = centred(x, scratch.moments(number).mean);
        factor = factor_of(number);
      }
      x = has_bias ? normalise(x, E{0}, factor, gains,
                               bit_cast<Values>(norm.biases_at(head, own.of_pack)))
                   : normalise(x, factor, gains);
      const auto packs = bit_cast<Packs>(narrow<T>(x));
      repeat<kPacks>([&](int i) {
        if (lanes.is_live && own.exists.at[i]) row.keep(own.of_pack.at[i], packs.at[i]);
      });
    });
  }

  /// load(c) gives N channels from c on. Past the head's end are zeros, which change no sum.
  template <class Load>
  ROPEWALK_FUNCTION static Values values_of(const Load& load, const Channels& own, bool is_live) {
    Packs packs{};
    repeat<kPacks>([&](int i) {
      if (is_live && own.exists.at[i]) packs.at[i] = load(own.of_pack.at[i]);
    });
    return widen<T>(bit_cast<Bits<T, kChannelsOfALane>>(packs));
  }

  ROPEWALK_FUNCTION static Values values_in(const StagedRow<T>& row, const Channels& own,
                                            bool is_live) {
    return values_of([&](std::uint32_t channel) { return row.template pack<N>(channel); }, own,
                     is_live);
  }

  ROPEWALK_FUNCTION static Values centred_in(const Values& x, const Channels& own, E mean) {
    return generate<E, kChannelsOfALane>(
        [&](int i) { return x.at[i] - (own.exists.at[i / N] ? mean : 0); });
  }

  /// moments_of(), with the same bits, by lanes that take a head or else a block at a time.
  template <class Load>
  [[nodiscard]] ROPEWALK_FUNCTION Moments<E> moments_over(const Lanes<Team>& lanes,
                                                          const Load& load) const {
    const bool has_mean = steps.norm().subtracts_mean();
    if constexpr (Team::kIsAlone) {
      return moments_of<E, N>(width(), has_mean, [&](auto c) { return widen<T>(load(c)); });
    } else {
      const auto sum_of = [&](const auto& term) ROPEWALK_INLINED {
        double total = 0;
        ROPEWALK_NO_UNROLL
        for (std::uint32_t block = 0; block < width(); block += kNormBlock) {
          const Channels own = channels_in(block);
          total += lanes.sum(term(values_of(load, own, true), own));
        }
        return static_cast<E>(total);
      };
      E mean = 0;
      if (has_mean)
        mean = mean_of(sum_of([](const Values& x, const Channels&) { return pairwise_total(x); }),
                       width());
      return {mean, sum_of([&](const Values& x, const Channels& own) {
                return pairwise_squares(centred_in(x, own, mean));
              })};
    }
  }
};

}  // namespace ropewalk::detail
