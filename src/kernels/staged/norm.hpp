#pragma once

#include <cstdint>

#include "kernels/staged/own_rows.hpp"

namespace ropewalk::detail {

/// The norm of rows in scratch memory. To add up a head, each of its lanes takes kChannelsOfALane
/// neighbouring channels at a time.
template <class V, class Team>
struct StagedNorm {
  using T = typename V::Element;
  using E = Real<T>;
  static constexpr int N = V::kPack;

  const OwnRows<V, Team>& own;

  /// For a norm across heads: this lane's part of the squares so far, and what follows from all.
  struct Total {
    double squares = 0;
    E factor = 0;
  };
  Total& total;

  /// A norm across more heads than fit goes through them twice: first it only `adds_up`, and then
  /// it only `applies`.
  ROPEWALK_FUNCTION void run(bool adds_up, bool applies) const {
    const auto& norm = own.steps.norm();
    const bool is_held = kCanHold && (OwnRows<V, Team>::kIsDirect || own.width() <= kNormBlock);
    if (norm.reads_sums()) {
      if (own.has_rows())
        total.factor = norm.factor(arch::load<E>(norm.sum_of(own.row(0).token), false));
    } else if (norm.is_across_heads() ? adds_up : !is_held) {
      if (is_held) {
        if (own.takes_part()) measure_held();
      } else {
        measure();
      }
      if (norm.is_across_heads()) add_up();
    }
    if (!applies || norm.writes_sums() || !own.is_staged()) return;
    if (is_held) {
      if (own.takes_part()) apply_held();
      return;
    }
    own.wait_for_rows();
    own.update([&](const auto& packs, std::uint32_t i, const Unit& unit) ROPEWALK_INLINED {
      E mean = 0;
      E factor = total.factor;
      if (!norm.is_across_heads()) {
        const Moments<E> moments = own.scratch.moments(own.token, i);
        mean = moments.mean;
        factor = norm.factor(moments.squares);
      }
      return norm.apply(packs, mean, factor, own.row(i).head, unit);
    });
  }

 private:
  /// Whether lanes may hold a whole head in their registers, and so normalise it in one pass.
  static constexpr bool kCanHold = !Team::kIsAlone && N > 1 && sizeof(T) < 8;

  enum class Kind { plain, across_heads, any };

  static constexpr int kPacks = (kChannelsOfALane + N - 1) / N;
  using Values = Pack<E, kChannelsOfALane>;
  using Packs = Elements<Bits<T, N>, kPacks>;

  /// Where a lane's packs start. One that the head does not have stands for its first.
  struct Channels {
    Elements<std::uint32_t, kPacks> of_pack;
    Elements<bool, kPacks> exists;
  };

  /// Lanes take their packs in different orders, so that they meet in no bank of scratch memory.
  /// Exchanging the halves of a pairwise sum does not change it.
  [[nodiscard]] ROPEWALK_FUNCTION Channels channels_in(std::uint32_t block) const {
    const std::uint32_t order =
        sizeof(Bits<T, N>) == 16 ? own.team.team_rank() * kPacks / 8 % kPacks : 0;
    Channels channels;
    repeat<kPacks>([&](int i) {
      const std::uint32_t channel = block + own.lane * kChannelsOfALane + (i ^ order) * N;
      channels.exists.at[i] = channel < own.width();
      channels.of_pack.at[i] = channel < own.width() ? channel : 0;
    });
    return channels;
  }

  /// Calls body(i, row, lanes). Lanes that are not live only help to exchange values.
  template <class Body>
  ROPEWALK_FUNCTION void for_each_row(const Body& body) const {
    own.for_each_row_together([&](std::uint32_t i, const auto& staged, bool is_own)
                                  ROPEWALK_INLINED {
                                    body(i, staged, Lanes<Team>{own.team, own.lanes(), is_own});
                                  });
  }

  /// Leaves each head's moments in scratch memory.
  ROPEWALK_FUNCTION void measure() const {
    if (!own.takes_part()) return;
    own.wait_for_rows();
    for_each_row([&](std::uint32_t i, const auto& staged, const auto& lanes) ROPEWALK_INLINED {
      const auto moments = moments_over(lanes, [&](std::uint32_t channel) {
        return own.is_staged() ? staged.template pack<N>(channel)
                               : own.steps.peek(own.row(i), channel);
      });
      if (lanes.is_live && own.lane == 0) own.scratch.moments(own.token, i) = moments;
    });
    own.team.warp_barrier();
  }

  /// Only a norm across heads needs this, and that has no mean.
  ROPEWALK_FUNCTION void measure_held() const {
    if constexpr (kCanHold) {
      const Channels channels = channels_in(0);
      own.wait_for_rows();
      for_each_row([&](std::uint32_t i, const auto& staged, const auto& lanes) ROPEWALK_INLINED {
        const E squares = lanes.sum(pairwise_squares(values_in(staged, channels, lanes.is_live)));
        if (lanes.is_live && own.lane == 0) own.scratch.moments(own.token, i).squares = squares;
      });
    }
  }

  /// In the order of sum_over_heads(), however many heads are in scratch memory together.
  ROPEWALK_FUNCTION void add_up() const {
    own.team.team_barrier();
    const auto& norm = own.steps.norm();
    const std::uint32_t lanes = Team::kIsAlone ? 1 : own.staging.lanes_that_add;
    for (auto i = (own.lane - own.heads.first) & (lanes - 1); i < own.heads.count; i += lanes)
      total.squares += own.scratch.moments(own.token, i).squares;
    const auto squares = static_cast<E>(Lanes<Team>{own.team, lanes, true}.sum(total.squares));
    total.factor = norm.factor(squares);
    if (norm.writes_sums() && own.head == 0 && own.lane == 0)
      arch::store(norm.sum_of(own.row(0).token), squares, false);
  }

  /// The commonest norms are compiled apart, which halves their instructions.
  ROPEWALK_FUNCTION void apply_held() const {
    if constexpr (kCanHold) {
      const auto& norm = own.steps.norm();
      const bool is_rms = !norm.subtracts_mean() && !norm.has_bias();
      if (V::kHasContiguousRows && is_rms && norm.is_across_heads()) {
        apply_held_as<Kind::across_heads>();
      } else if (is_rms && !norm.is_across_heads() && norm.heads_share_weights()) {
        apply_held_as<Kind::plain>();
      } else {
        apply_held_as<Kind::any>();
      }
    }
  }

  template <Kind K>
  ROPEWALK_FUNCTION void apply_held_as() const {
    const auto& norm = own.steps.norm();
    const Channels channels = channels_in(0);
    const bool has_mean = K == Kind::any && norm.subtracts_mean();
    const bool is_across = K == Kind::across_heads || (K == Kind::any && norm.is_across_heads());
    // A loop has no registers to hold a head's own weights while it adds up the head.
    constexpr bool holds_gains = K == Kind::plain || V::kHasOneRow;
    Elements<Two<Reals<T, N>>, kPacks / 2> gains{};
    if constexpr (holds_gains) {
      const std::uint32_t head = K != Kind::plain && own.has_rows() ? own.row(own.head).head : 0;
      repeat<kPacks / 2>([&](int j) ROPEWALK_INLINED {
        gains.at[j] =
            norm.gains(head, {channels.of_pack.at[2 * j], channels.of_pack.at[2 * j + 1]});
      });
    }
    // Not earlier, so that the weights are loaded beside the rows.
    own.wait_for_rows();
    for_each_row([&](std::uint32_t i, const auto& staged, const auto& lanes) ROPEWALK_INLINED {
      Values x = values_in(staged, channels, lanes.is_live);
      if (has_mean) x = centred_in(x, channels, mean_of(lanes.sum(pairwise_total(x)), own.width()));
      const E factor = is_across ? total.factor : norm.factor(lanes.sum(pairwise_squares(x)));
      const std::uint32_t head = lanes.is_live ? own.row(i).head : 0;
      repeat<kPacks>([&](int j) ROPEWALK_INLINED {
        const std::uint32_t channel = channels.of_pack.at[j];
        const auto pack = bit_cast<Elements<Reals<T, N>, kPacks>>(x).at[j];
        const auto gain = holds_gains ? bit_cast<Elements<Reals<T, N>, kPacks>>(gains).at[j]
                                      : norm.gains_at(head, channel);
        const auto result =
            narrow<T>(K == Kind::any && norm.has_bias()
                          ? normalise(pack, E{0}, factor, gain, norm.biases_at(head, channel))
                          : normalise(pack, factor, gain));
        if (lanes.is_live && channels.exists.at[j]) staged.keep(channel, result);
      });
    });
  }

  /// load(c) gives N channels from c on. Past the head's end are zeros, which change no sum.
  template <class Load>
  ROPEWALK_FUNCTION static Values values_of(const Load& load, const Channels& channels,
                                            bool is_live) {
    Packs packs{};
    repeat<kPacks>([&](int i) {
      if (is_live && channels.exists.at[i]) packs.at[i] = load(channels.of_pack.at[i]);
    });
    return widen<T>(bit_cast<Bits<T, kChannelsOfALane>>(packs));
  }

  ROPEWALK_FUNCTION static Values values_in(const StagedRow<T>& staged, const Channels& channels,
                                            bool is_live) {
    return values_of([&](std::uint32_t channel) { return staged.template pack<N>(channel); },
                     channels, is_live);
  }

  ROPEWALK_FUNCTION static Values centred_in(const Values& x, const Channels& channels, E mean) {
    return generate<E, kChannelsOfALane>(
        [&](int i) { return x.at[i] - (channels.exists.at[i / N] ? mean : 0); });
  }

  /// moments_of(), with the same bits, by lanes that take a head or else a block at a time.
  template <class Load>
  [[nodiscard]] ROPEWALK_FUNCTION Moments<E> moments_over(const Lanes<Team>& lanes,
                                                          const Load& load) const {
    const bool has_mean = own.steps.norm().subtracts_mean();
    if constexpr (Team::kIsAlone) {
      return moments_of<E, N>(own.width(), has_mean, [&](auto c) { return widen<T>(load(c)); });
    } else {
      const auto sum_of = [&](const auto& term) ROPEWALK_INLINED {
        double sum = 0;
        ROPEWALK_NO_UNROLL
        for (std::uint32_t block = 0; block < own.width(); block += kNormBlock) {
          const Channels channels = channels_in(block);
          sum += lanes.sum(term(values_of(load, channels, lanes.is_live), channels));
        }
        return static_cast<E>(sum);
      };
      E mean = 0;
      if (has_mean)
        mean = mean_of(sum_of([](const Values& x, const Channels&) { return pairwise_total(x); }),
                       own.width());
      return {mean, sum_of([&](const Values& x, const Channels& channels) {
                return pairwise_squares(centred_in(x, channels, mean));
              })};
    }
  }
};

}  // namespace ropewalk::detail
