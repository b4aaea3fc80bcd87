#pragma once

#include <cstdint>

#include "kernels/angles.hpp"
#include "kernels/backward_steps.hpp"
#include "kernels/gpu/backward_order.hpp"
#include "kernels/gpu/reductions.hpp"
#include "kernels/lookups.hpp"

namespace ropewalk::detail {

/// A variant with extended steps loops over its spans. Any other keeps a head in its registers.
template <class V>
class BackwardKernel {
 public:
  BackwardKernel(const Backward& backward, const BackwardOrder& order, std::uint32_t warp)
      : lookups_(backward.plan),
        angles_(backward.plan.rotation),
        tokens_(static_cast<Int>(backward.plan.tokens)),
        slices_(static_cast<std::uint32_t>(backward.slices)),
        spans_(order.spans),
        warp_(warp),
        status_(backward.plan.status) {
    for (int i = 0; i < backward.parts(); ++i)
      parts_[i] = {Steps(backward, i), Divisor(order.lanes[i])};
  }

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void run(std::uint32_t thread, const Warp& warp, const Report& report) const {
    const auto [slice, of_both] = spans_.divide(warp_.divide(thread).quotient);
    const bool is_k = warp.agreed(of_both >= parts_[0].steps.spans);
    const Part& part = parts_[is_k ? 1 : 0];
    const auto [group, lane] = part.lanes.divide(warp.lane());
    const Group<Warp> own{warp,
                          lane,
                          part.lanes.value(),
                          group,
                          part.lanes.divide(warp_.value()).quotient,
                          slice,
                          is_k ? of_both - parts_[0].steps.spans : of_both};
    const auto report_once = [&, reports = of_both == 0 && lane == 0](Int token) {
      if (reports) report(status_, token, lookups_.fault_of(token));
    };
    if constexpr (V::kExtends) {
      loop_over_spans(part.steps, own, report_once);
    } else {
      keep_heads(part.steps, own, report_once);
    }
  }

 private:
  using T = typename V::Element;
  using Int = typename V::Int;
  using Steps = BackwardSteps<V>;
  using Values = typename Steps::Values;
  using Position = typename LookupsFor<V>::Positions::Resolved;
  static constexpr int N = V::kPack;

  struct Part {
    Steps steps;
    Divisor lanes;
  };

  /// The lanes that share a span of one token at a time.
  template <class Warp>
  struct Group {
    const Warp& warp;
    std::uint32_t own_lane;
    std::uint32_t lanes;
    std::uint32_t number;
    std::uint32_t in_the_warp;
    std::uint32_t slice;
    std::uint32_t span;

    [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t lane() const { return own_lane; }
    [[nodiscard]] ROPEWALK_FUNCTION std::uint32_t count() const { return lanes; }

    template <class E, int Count>
    ROPEWALK_FUNCTION void sum(Elements<E, Count>& values) const {
      sum_over_lanes(warp, lanes, values);
    }
  };

  /// Calls body(token, exists) equally often in every lane of the warp.
  template <class Warp, class Body>
  ROPEWALK_FUNCTION void for_each_token(const Group<Warp>& group, const Body& body) const {
    ROPEWALK_NO_UNROLL
    for (Int first = group.slice * group.in_the_warp; first < tokens_;
         first += slices_ * group.in_the_warp) {
      const bool exists = first + group.number < tokens_;
      body(exists ? first + group.number : first, exists);
    }
  }

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void loop_over_spans(const Steps& steps, const Group<Warp>& group,
                                         const Report& report) const {
    const std::int64_t sums_row = std::int64_t{group.slice} * group.in_the_warp + group.number;
    steps.clear(group, angles_.interleaved, sums_row, group.span);
    for_each_token(group, [&](Int token, bool exists) {
      typename LookupsFor<V>::Found found;
      const bool is_good = !lookups_.find(token, found);
      steps.run(group, angles_, found.position, token, sums_row, group.span, exists && is_good);
      if (ROPEWALK_RARELY(exists && !is_good)) report(token);
    });
  }

  template <class Warp, class Report>
  ROPEWALK_FUNCTION void keep_heads(const Steps& steps, const Group<Warp>& group,
                                    const Report& report) const {
    const bool has_unit = group.lane() < steps.units.value();
    const Unit unit = steps.gradient.units().at(has_unit ? group.lane() : 0, angles_.interleaved);
    const bool is_normalised = steps.gradient.is_normalised();
    const Values gains = steps.gradient.norm().gains(steps.gradient.norm().load_weights(unit));
    Values sums{};
    bool has_bad_tokens = false;

    for_each_token(group, [&](Int token, bool exists) {
      const Row<Int> row{token, group.span, {}};
      const auto fetched = lookups_.positions.fetch(token);
      const auto loaded = steps.gradient.load(row, unit);
      typename V::Packs input{};
      if (is_normalised) input = steps.input.load(row, unit);
      Position position;
      const bool is_good = !lookups_.positions.resolve(token, fetched, position);
      if (!is_good) position = {};
      has_bad_tokens |= !is_good;
      const bool is_live = exists && is_good && has_unit;

      Values dy = widen<T>(loaded);
      if (unit.rotates)
        dy = rotate_reals(dy, angles_.turn(angles_.fetch(position, unit)), angles_.interleaved);
      if (is_normalised) {
        const Values x = widen<T>(input);
        const Values u = Steps::product(dy, gains);
        typename Steps::Moments moments;
        moments.add(unit, x, u);
        const auto slopes = steps.slopes_of(group, moments, has_unit);
        if (is_live) {
          sums = {slopes.of_weight(x.first, dy.first, sums.first),
                  slopes.of_weight(x.second, dy.second, sums.second)};
        }
        dy = {slopes.of_input(x.first, u.first), slopes.of_input(x.second, u.second)};
      }
      if (is_live) steps.store(row, unit, dy);
    });

    auto all = bit_cast<Elements<Real<T>, 2 * N>>(sums);
    reduce_over_lanes(
        group.warp, warp_.value(), all, [](auto a, auto b) { return a + b; }, group.lanes);
    if (group.number == 0 && has_unit) {
      steps.weight_sums.update(group.slice, group.span, unit, true,
                               [&](const Values&) { return bit_cast<Values>(all); });
    }
    // Looking again spares the loop above the registers of a call.
    if (ROPEWALK_RARELY(has_bad_tokens)) {
      for_each_token(group, [&](Int token, bool exists) {
        if (exists && lookups_.fault_of(token)) report(token);
      });
    }
  }

  LookupsFor<V> lookups_;
  AnglesFor<V> angles_;
  Part parts_[Backward::kMaxParts] = {};
  Int tokens_;
  std::uint32_t slices_;
  Divisor spans_;
  Divisor warp_;
  BadIndices* status_;
};

}  // namespace ropewalk::detail
