#pragma once

#include <cstdint>

#include "kernels/staged/groups.hpp"
#include "kernels/staged/hadamard.hpp"
#include "kernels/staged/load.hpp"
#include "kernels/staged/norm.hpp"
#include "kernels/staged/units.hpp"

namespace ropewalk::detail {

/// Every step on any head, as passes over a team's scratch memory. Each pass is a short loop that
/// has the registers to itself. turns.at<R>(token, unit) has the angles of a unit of packs of R.
template <class V, class Team, class Turns>
class Passes {
 public:
  using Rows = OwnRows<V, Team>;

  /// `all` has all the team's heads, whether or not they fit in scratch memory together.
  ROPEWALK_FUNCTION Passes(const Rows& all, const Turns& turns, bool interleaved)
      : all_(all), loader_(all), units_(all, turns, interleaved) {}

  /// A source's heads need no index, so they can be on their way while the tokens are looked up.
  /// Returns the caller's scale for the first own head.
  [[nodiscard]] ROPEWALK_FUNCTION float start() const {
    if (!V::kReadsCache && all_.is_staged()) loader_.start(part_from(0));
    return Rows::kIsDirect ? all_.first_scale() : 1;
  }

  /// The tokens and their angles are in scratch memory by the next barrier.
  ROPEWALK_FUNCTION void run([[maybe_unused]] float scale) const {
    typename Norm::Total total;
    if constexpr (Rows::kIsDirect) {
      run_part(all_, scale, total, true, true);
    } else {
      // A norm across more heads than fit goes through them twice.
      const std::uint32_t heads = all_.staging.heads;
      const bool measures_first = all_.steps.measures_all_heads() && all_.heads.count > heads;
      bool is_loading = !V::kReadsCache;
      ROPEWALK_NO_UNROLL
      for (int left = measures_first ? 2 : 1; left > 0; --left) {
        ROPEWALK_NO_UNROLL
        for (std::uint32_t done = 0; done < all_.heads.count; done += heads) {
          const Rows part = part_from(done);
          load(part, is_loading);
          is_loading = false;
          run_part(part, part.first_scale(), total, left == 2 || !measures_first, left == 1);
        }
      }
    }
  }

 private:
  using Norm = StagedNorm<V, Team>;

  ROPEWALK_FUNCTION void run_part(const Rows& own, float scale, typename Norm::Total& total,
                                  bool adds_up, bool stores) const {
    // One test lets the threads that only look up tokens go on to the barrier.
    if (!V::kHasOneRow || own.staging.meets_early || own.takes_part()) {
      if constexpr (Rows::kMayTransform && V::kReadsCache) {
        if (own.transforms()) transform_rows(own);
      }
      if (V::kExtends && own.staging.rotates_before_norm) units_.rotate_in_scratch(own);
      if constexpr (V::kNormalises) {
        if (own.steps.is_normalised()) Norm{own, total}.run(adds_up, stores);
      }
      if (stores && (Rows::kMaySplitPacks || Rows::kMayTransform) && own.staging.rotates_apart)
        units_.rotate_in_scratch(own);
      if constexpr (Rows::kMayTransform && !V::kGathers) {
        if (stores && own.transforms()) transform_rows(own);
      }
    }
    if (stores) units_.finish(own, scale);
    if constexpr (V::kWritesGroups) {
      if (stores && own.steps.writes_groups()) store_groups(own, scale);
    }
  }

  /// Those that are in scratch memory together, from the `done`th head on.
  [[nodiscard]] ROPEWALK_FUNCTION Rows part_from(std::uint32_t done) const {
    if constexpr (Rows::kIsDirect) return all_;
    // Shared out anew, or the compiler would work out every pass's addresses ahead of the loop.
    Rows part = all_.shared_out(false);
    part.heads = {all_.heads.first + done, smaller(all_.staging.heads, all_.heads.count - done)};
    return part;
  }

  /// Unless it `is_loading`, it waits for the team to be done with the part before.
  ROPEWALK_FUNCTION void load(const Rows& part, bool is_loading) const {
    if (!is_loading) {
      part.team.team_barrier();
      if (part.is_staged() && !part.rotates_as_it_loads()) loader_.start(part);
    }
    if (part.loads_along_tokens()) {
      part.team.wait_for_copies();
      part.team.team_barrier();
    }
  }

  Rows all_;
  Loader<V, Team> loader_;
  UnitPass<V, Team, Turns> units_;
};

}  // namespace ropewalk::detail
