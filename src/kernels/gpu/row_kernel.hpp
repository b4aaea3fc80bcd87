#pragma once

#include <cstdint>

#include "kernels/gpu/arguments.hpp"
#include "kernels/gpu/tile_order.hpp"
#include "kernels/row_steps.hpp"

namespace ropewalk::detail {

/// The mapping that has every step: a team takes one tensor of one token through RowSteps.
template <class V>
class RowKernel {
 public:
  using Scratch = RowScratch<typename V::Element, V::kPack>;

  /// `heads` has each tensor's.
  RowKernel(const Plan& plan, const std::uint32_t* heads, std::int64_t first_token)
      : arguments_(plan, heads), tensors_(plan.tensor_count), first_token_(first_token) {}

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    const auto [in_launch, tensor] = tensors_.divide(member.league_rank());
    const std::int64_t token = first_token_ + in_launch;
    arguments_.wait_if_overlapped();
    Found found;
    if (const Fault fault = arguments_.lookups.find(token, found)) {
      if (tensor == 0 && member.team_rank() == 0) arguments_.skip(token, fault, report);
      return;
    }
    const Team<Member> team{member};
    const auto& part = arguments_.parts[tensor];
    RowSteps<V, Team<Member>, AnglesFor<V>, Found>{team,  scratch, part.steps, arguments_.angles,
                                                   found, token}
        .run(part.division);
  }

 private:
  using Found = typename LookupsFor<V>::Found;

  template <class Member>
  struct Team {
    static constexpr bool kAddsPairwise = true;

    const Member& member;

    ROPEWALK_FUNCTION static std::uint32_t size() { return kTileThreads; }

    template <class Body>
    ROPEWALK_FUNCTION void for_each(std::uint32_t outer, std::uint32_t inner,
                                    const Body& body) const {
      for (std::uint32_t i = member.team_rank(); i < outer * inner; i += kTileThreads) {
        body(i / inner, i % inner);
      }
      member.team_barrier();
    }
  };

  Arguments<V, std::uint32_t> arguments_;
  Divisor tensors_;
  std::int64_t first_token_;
};

}  // namespace ropewalk::detail
