#include "support/reference.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <sstream>

#include "support/exact_token.hpp"
#include "support/groups.hpp"

namespace ropewalk::test {
namespace {

using reference::Value;
using Row = std::vector<Value>;

Row row_of(const Tensor& tensor) {
  Row row;
  for (const double value : tensor.values()) row.push_back({value});
  return row;
}

Value rounded(Kind kind, Value value) { return precision_of(kind).rounded(value); }

double scale_of(const Tensor& scales, std::int64_t head) {
  return scales ? scales.at(0, scales.shape[0] == 1 ? 0 : head).values()[0] : 1;
}

/// Of the scales for a largest magnitude from `least` to `most`.
double nearest_scale(const GroupFormat& format, double scale, double least, double most,
                     double global) {
  // Four over six rounds its quotient in another way.
  const double margin = format.four_over_six ? 4 * FLT_EPSILON : 0;
  return std::clamp(scale, scale_for(format, least * (1 - margin), global),
                    scale_for(format, most * (1 + margin), global));
}

class Reference {
 public:
  explicit Reference(const Problem& problem) : p_(problem), s_(problem.scenario) {}

  Verdict run() {
    for (t_ = 0; t_ < s_.tokens; ++t_) {
      expect_sum(p_.q, p_.q_norm.own_sums);
      expect_sum(p_.k, p_.k_norm.own_sums);
      if (token().is_bad) continue;
      find_angles();
      if (s_.operation == Operation::gather) {
        gather(p_.k, p_.logical_keys(), s_.hadamard);
        gather(p_.v, p_.logical_values(), s_.value_hadamard);
      } else if (s_.shifts()) {
        shift();
      } else if (s_.is_mla()) {
        concat();
        if (s_.has_cache()) write_latent();
      } else {
        grouped_query();
      }
    }
    return verdict_;
  }

 private:
  [[nodiscard]] const Token& token() const { return p_.tokens[t_]; }
  [[nodiscard]] Tensor head(const Tensor& tensor, std::int64_t h) const {
    return tensor.at(0, t_).at(0, h);
  }
  [[nodiscard]] Tensor entry(const Tensor& pages) const {
    return pages.at(0, token().page).at(0, token().offset);
  }

  /// Every head of a tensor, after its norm and its rotation.
  [[nodiscard]] std::vector<Row> heads_of(const Tensor& tensor, NormKind norm,
                                          const NormTensors& tensors, const NormVariant& variant,
                                          bool rotates) const {
    reference::Steps steps{precision_,
                           {norm != NormKind::none, variant.subtract_mean, variant.across_heads,
                            variant.after_rotation, kEpsilon},
                           rotates ? rotation_ : reference::Rotation{}};
    if (tensors.sums) {
      steps.norm.mean_square =
          tensors.sums.at(0, t_).values()[0] / static_cast<double>(tensors.total_width);
    }
    auto gains = tensors.weight ? tensors.weight.values() : std::vector{1.0};
    for (double& gain : gains) gain += norm == NormKind::unit_offset ? 1 : 0;
    const auto biases = tensors.bias ? tensors.bias.values() : std::vector<double>();
    const auto inputs = tensor.at(0, t_).values();
    const ExactToken exact_token{tensor.shape[1],   static_cast<int>(tensor.shape[2]),
                                 inputs.data(),     gains.data(),
                                 std::ssize(gains), biases.data(),
                                 std::ssize(biases)};
    std::vector<Row> heads(exact_token.heads);
    exact_token.for_each(steps, [&](const auto& exact, std::int64_t h, int d) {
      heads[h].push_back(exact.result(h, d));
    });
    return heads;
  }

  [[nodiscard]] Row rotated(const Row& row) const {
    Row result;
    for (int d = 0; d < std::ssize(row); ++d)
      result.push_back(reference::rotated([&](int i) { return row[i]; }, d, rotation_, precision_));
    return result;
  }

  [[nodiscard]] Row transformed(const Row& row, std::int64_t block) const {
    Row result;
    for (int d = 0; d < std::ssize(row); ++d) {
      result.push_back(reference::transformed([&](int i) { return row[i]; }, d,
                                              static_cast<int>(block), precision_));
    }
    return result;
  }

  [[nodiscard]] Row scaled_by_position(Row row) const {
    if (!s_.scales_by_position) return row;
    const reference::PositionScale scale{kBeta, kInterval, kOffset};
    for (Value& x : row) x = scale.scaled(x, token().position[0], precision_);
    return row;
  }

  [[nodiscard]] int axis_of(int pair) const {
    if (s_.positions == PositionKind::sectioned_axes) {
      return pair < p_.sections[0] ? 0 : (pair < p_.sections[0] + p_.sections[1] ? 1 : 2);
    }
    const bool cycles = s_.positions == PositionKind::interleaved_axes;
    return cycles && pair < 3 * p_.sections[pair % 3] ? pair % 3 : 0;
  }

  [[nodiscard]] double angle_slack() const {
    if (s_.angles == AngleKind::computed)
      return s_.kind == Kind::float64 ? 1e-8 : 1e-6 * kMagnitude;
    return rounding_error(s_.table_kind(), kMagnitude) + 1e-14;
  }

  void find_angles() {
    if (!s_.rotates()) return;
    const auto pairs = static_cast<int>(s_.rotary_dim / 2);
    const double magnitude = s_.shifts() ? 1 : kMagnitude;
    cos_sin_.resize(s_.rotary_dim);
    for (int i = 0; i < pairs; ++i) {
      const double radians = p_.radians[i] / kAdapterFactors.at(token().adapter);
      const long double angle = static_cast<long double>(token().position.at(axis_of(i))) * radians;
      cos_sin_[i] = static_cast<double>(magnitude * std::cos(angle));
      cos_sin_[pairs + i] = static_cast<double>(magnitude * std::sin(s_.inverse ? -angle : angle));
    }
    rotation_ = {2 * pairs,      static_cast<int>(s_.rotary_offset),
                 s_.interleaved, cos_sin_.data(),
                 magnitude,      angle_slack()};
  }

  std::vector<std::uint64_t> results_of(const Tensor& target) {
    target.allow_changes();
    std::vector<std::uint64_t> results = target.results();
    verdict_.bits.insert(verdict_.bits.end(), results.begin(), results.end());
    return results;
  }

  void compare(const Tensor& target, std::size_t channel, double found, Value wanted) {
    if (std::abs(found - wanted.exact) <= wanted.slack || !verdict_.failure.empty()) return;
    std::ostringstream message;
    message << target.buffer->name << " has " << found << " at token " << t_ << ", channel "
            << channel << "; expected " << wanted.exact << " within " << wanted.slack;
    verdict_.failure = message.str();
  }

  void expect(const Tensor& target, const Row& row, double scale = 1) {
    const std::vector<std::uint64_t> results = results_of(target);
    for (std::size_t d = 0; d < row.size() && verdict_.failure.empty(); ++d) {
      Value wanted = row[d];
      if (is_fp8(target.kind)) {
        const double quotient =
            std::clamp(wanted.exact / scale, -largest(target.kind), largest(target.kind));
        wanted = rounded(target.kind,
                         {quotient, wanted.slack / scale + 2 * FLT_EPSILON * std::abs(quotient)});
      } else if (s_.kind == Kind::float32 && size_of(target.kind) == 2) {
        wanted = rounded(target.kind, wanted);
      }
      compare(target, d, decode(target.kind, results.at(d)), wanted);
    }
  }

  [[nodiscard]] Tensor group_scales(const Scaled& pages, std::int64_t h) const {
    return scales_of_slot(*s_.format, pages.group_scales.at(0, token().page).at(1, h),
                          token().offset);
  }

  /// Each scale must suit its group's values, and each element the scale that was stored. `factor`
  /// has multiplied that.
  void expect_groups(const GroupFormat& format, const Tensor& bytes, const Tensor& of_groups,
                     const Row& row, double global, double factor = 1) {
    const auto elements = decode_head(format, results_of(bytes));
    const auto stored = results_of(of_groups);
    auto scales = decode_scales(format, stored);
    for (double& scale : scales) scale /= factor;
    const std::size_t width = row.size() / scales.size();
    for (std::size_t group = 0, first = 0; group < scales.size(); ++group, first += width) {
      const bool is_quantised = first < row.size() - format.bfloat16_channels;
      double least = 0;
      double most = 0;
      for (std::size_t d = first; d < first + width; ++d) {
        least = std::max(least, std::abs(row[d].exact) - row[d].slack);
        most = std::max(most, std::abs(row[d].exact) + row[d].slack);
        const double scale = scales[group] * global;
        const double quotient = scale == 0 ? 0 : saturated(format, row[d].exact / scale);
        const double slack =
            scale == 0 ? 0 : row[d].slack / scale + 4 * FLT_EPSILON * std::abs(quotient);
        compare(bytes, d, elements[d],
                is_quantised
                    ? Value{quotient, slack + element_error(format, std::abs(quotient) + slack)}
                    : rounded(Kind::bfloat16, rounded(Kind::float32, row[d])));
      }
      double wanted = nearest_scale(format, scales[group], least, most, global);
      if (format.four_over_six && wanted != scales[group])
        wanted = nearest_scale(format, scales[group], 1.5 * least, 1.5 * most, global);
      compare(of_groups, group, is_quantised ? scales[group] : static_cast<double>(stored[group]),
              {is_quantised ? wanted : 0});
    }
  }

  void expect_cached(const Scaled& pages, std::int64_t h, const Row& row) {
    if (s_.format) {
      return expect_groups(*s_.format, entry(pages.tensor).at(0, h), group_scales(pages, h), row,
                           scale_of(pages.scale, h));
    }
    expect(entry(pages.tensor).at(0, h), row, scale_of(pages.scale, h));
  }

  [[nodiscard]] Row cached(const Scaled& pages, std::int64_t h) const {
    const Tensor stored = entry(pages.tensor).at(0, h);
    if (!s_.format && !s_.fp8_cache) return row_of(stored);
    const auto elements = s_.format ? decode_head(*s_.format, stored.bits()) : stored.values();
    const auto scales =
        s_.format ? decode_scales(*s_.format, group_scales(pages, h).bits()) : std::vector{1.0};
    const std::size_t quantised = elements.size() - (s_.format ? s_.format->bfloat16_channels : 0);
    Row row;
    for (std::size_t d = 0; d < elements.size(); ++d) {
      const double scale = scales[d * scales.size() / elements.size()] * scale_of(pages.scale, h);
      const double y = elements[d] * (d < quantised ? scale : 1);
      row.push_back(
          rounded(s_.kind, {y, (s_.format ? FLT_EPSILON : precision_.arithmetic) * std::abs(y)}));
    }
    return row;
  }

  void expect_sum(const Tensor& heads, const Tensor& sums) {
    if (!sums) return;
    double sum = 0;
    for (const double x : heads.at(0, t_).values()) sum += x * x;
    expect(sums.slice(0, t_, 1), {precision_.computed({sum})});
  }

  void expect_q(std::int64_t h, const Row& row) {
    const auto& [out, scale, is_number, scales] = p_.q_out;
    if (!s_.q_format) return expect(head(out, h), row, scale_of(scale, h));
    expect_groups(*s_.q_format, head(out, h), head(scales, h), row, scale_of(scale, h),
                  p_.factors ? head(p_.factors, h).values()[0] * kMultiplier : 1);
  }

  /// Which are also expected in v's output.
  std::vector<Row> values() {
    auto v = heads_of(p_.v, s_.v_norm, p_.v_norm, {}, false);
    for (std::int64_t h = 0; h < std::ssize(v); ++h) {
      v[h] = transformed(v[h], s_.value_hadamard);
      if (p_.v_out) expect(head(p_.v_out, h), v[h]);
    }
    return v;
  }

  void grouped_query() {
    if (s_.has_q()) {
      const bool rotates = s_.unrotated_q == 0;
      const auto q = heads_of(p_.q, s_.q_norm, p_.q_norm, s_.norm_variant, rotates);
      for (std::int64_t h = 0; h < s_.q_heads; ++h)
        expect_q(h, scaled_by_position(transformed(q[h], rotates ? s_.hadamard : 0)));
    }
    const auto k =
        heads_of(p_.k, s_.has_q() ? s_.k_norm : NormKind::none, p_.k_norm, s_.norm_variant, true);
    const auto v = values();
    for (std::int64_t h = 0; h < (s_.has_k ? s_.kv_heads : 0); ++h) {
      const Row key = transformed(k[h], s_.hadamard);
      if (s_.has_q() && s_.store_k) expect(head(p_.k_out, h), key);
      if (!s_.has_cache() || token().page < 0) continue;
      expect_cached(p_.logical_keys(), h, key);
      expect_cached(p_.logical_values(), h, v[h]);
    }
  }

  void gather(const Tensor& target, const Scaled& pages, std::int64_t block) {
    for (std::int64_t h = 0; h < (token().page < 0 ? 0 : s_.kv_heads); ++h) {
      expect(head(target, h), transformed(cached(pages, h), block));
    }
  }

  void shift() {
    const Scaled keys = p_.logical_keys();
    for (std::int64_t h = 0; h < (token().page < 0 ? 0 : s_.kv_heads); ++h) {
      const Row key = transformed(cached(keys, h), s_.hadamard);
      expect_cached(keys, h, transformed(rotated(key), s_.hadamard));
    }
  }

  void concat() {
    for (std::int64_t h = 0; h < s_.q_heads; ++h) {
      Row row = transformed(row_of(head(p_.nope, h)), s_.value_hadamard);
      const Row part = row_of(head(p_.q, s_.operation == Operation::concat_k ? 0 : h));
      const Row rope = transformed(rotated(part), s_.hadamard);
      row.insert(row.end(), rope.begin(), rope.end());
      expect_q(h, row);
    }
  }

  void write_latent() {
    const Row k = transformed(rotated(row_of(head(p_.k, 0))), s_.hadamard);
    if (s_.store_k) expect(head(p_.k_out, 0), k);
    Row row = values().at(0);
    if (token().page < 0) return;
    const Tensor bytes = entry(p_.values.tensor);
    if (!s_.is_deepseek()) {
      row.insert(row.end(), k.begin(), k.end());
      expect(bytes, row, scale_of(p_.values.scale, 0));
      return;
    }
    const bool rounds_up = s_.scales == ScaleKind::deepseek_power_of_two;
    expect_groups(
        {.group_width = 128, .least_scale = rounds_up ? 1e-4F : 0, .power_of_two = rounds_up},
        bytes.slice(0, 0, 512), bytes.slice(0, 512, 16).as(Kind::float32), row, 1);
    expect(bytes.slice(0, 528, 128).as(s_.kind == Kind::float32 ? Kind::bfloat16 : s_.kind), k);
  }

  const Problem& p_;
  const Scenario& s_;
  const reference::Precision precision_ = precision_of(s_.kind);
  std::int64_t t_ = 0;
  std::vector<double> cos_sin_;
  reference::Rotation rotation_;
  Verdict verdict_;
};

}  // namespace

Verdict compare_with_reference(const Problem& problem) { return Reference(problem).run(); }

}  // namespace ropewalk::test
