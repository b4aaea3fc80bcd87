#include "support/reference.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <sstream>

#include "support/groups.hpp"

namespace ropewalk::test {
namespace {

/// An exact value, and how far from it the library's roundings can take a result.
struct Value {
  double exact;
  double slack = 0;
};

using Row = std::vector<Value>;

Row row_of(const Tensor& tensor) {
  Row row;
  for (const double value : tensor.values()) row.push_back({value});
  return row;
}

Value rounded(Kind kind, Value value) {
  return {value.exact, value.slack + rounding_error(kind, std::abs(value.exact) + value.slack)};
}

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
  [[nodiscard]] double arithmetic() const {
    return s_.kind == Kind::float64 ? DBL_EPSILON : FLT_EPSILON;
  }

  /// Every head of a tensor, after all its steps.
  [[nodiscard]] std::vector<Row> heads_of(const Tensor& tensor, NormKind norm,
                                          const NormTensors& weights, const NormVariant& variant,
                                          bool rotates) const {
    std::vector<Row> heads;
    const bool rotates_first = norm != NormKind::none && variant.after_rotation;
    for (std::int64_t h = 0; h < tensor.shape[1]; ++h) {
      heads.push_back(row_of(head(tensor, h)));
      if (rotates && rotates_first) heads.back() = rotated(heads.back());
    }
    if (norm != NormKind::none) normalise(heads, norm, weights, variant);
    for (Row& row : heads) {
      if (rotates && !rotates_first) row = rotated(row);
    }
    return heads;
  }

  void normalise(std::vector<Row>& heads, NormKind norm, const NormTensors& tensors,
                 const NormVariant& variant) const {
    const auto gains = tensors.weight ? tensors.weight.values() : std::vector{1.0};
    const auto biases = tensors.bias ? tensors.bias.values() : std::vector{0.0};
    const std::size_t together = variant.across_heads ? heads.size() : 1;
    for (std::size_t first = 0; first < heads.size(); first += together) {
      std::vector<Value*> all;
      for (std::size_t h = first; h < first + together; ++h) {
        for (Value& x : heads[h]) all.push_back(&x);
      }
      const auto mean_of = [&](const auto& term) {
        double sum = 0;
        for (const Value* x : all) sum += term(*x);
        return sum / static_cast<double>(all.size());
      };
      const double mean = variant.subtract_mean ? mean_of([](Value x) { return x.exact; }) : 0;
      const double squares =
          tensors.sums
              ? tensors.sums.at(0, t_).values()[0] / static_cast<double>(tensors.total_width)
              : mean_of([&](Value x) { return std::pow(x.exact - mean, 2); });
      const double rms = std::sqrt(squares + kEpsilon);
      // Neither the mean nor the root of the squares moves by more than the inputs' own root.
      const double moved = std::sqrt(mean_of([](Value x) { return x.slack * x.slack; })) +
                           (variant.subtract_mean ? 16 * arithmetic() : 0);
      std::size_t channel = first * heads[first].size();
      for (Value* x : all) {
        const double gain = gains[channel % gains.size()] + (norm == NormKind::unit_offset ? 1 : 0);
        const double unit = (x->exact - mean) / rms;
        const double slack = (x->slack + moved * (1 + std::abs(unit))) / (rms - moved) +
                             16 * arithmetic() * std::abs(unit);
        const double bias = biases[channel++ % biases.size()];
        *x = rounded(s_.kind,
                     {unit * gain + bias, slack * std::abs(gain) + DBL_EPSILON * std::abs(bias)});
      }
    }
  }

  [[nodiscard]] Row transformed(const Row& row, std::size_t block) const {
    if (block == 0) return row;
    const double root = std::sqrt(static_cast<double>(block));
    Row result;
    for (std::size_t i = 0; i < row.size(); ++i) {
      Value sum{0};
      for (std::size_t j = 0; j < block; ++j) {
        const Value x = row[i - i % block + j];
        sum.exact += std::popcount(i & j) % 2 == 0 ? x.exact : -x.exact;
        sum.slack += x.slack + 16 * arithmetic() * std::abs(x.exact);
      }
      result.push_back(rounded(s_.kind, {sum.exact / root, sum.slack / root}));
    }
    return result;
  }

  [[nodiscard]] Row scaled_by_position(Row row) const {
    if (!s_.scales_by_position) return row;
    const std::int64_t passed = (token().position[0] + kOffset) / kInterval;
    const double factor = 1 + kBeta * std::log1p(static_cast<double>(passed));
    for (Value& x : row) {
      x = rounded(s_.kind,
                  {x.exact * factor, (x.slack + 4 * arithmetic() * std::abs(x.exact)) * factor});
    }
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

  [[nodiscard]] Row rotated(Row row) const {
    const auto pairs = static_cast<int>(s_.rotates() ? s_.rotary_dim / 2 : 0);
    const double magnitude = s_.shifts() ? 1 : kMagnitude;
    for (int i = 0; i < pairs; ++i) {
      const double radians = p_.radians[i] / kAdapterFactors.at(token().adapter);
      const long double angle = static_cast<long double>(token().position.at(axis_of(i))) * radians;
      const auto cos = static_cast<double>(magnitude * std::cos(angle));
      const auto sin = static_cast<double>(magnitude * std::sin(s_.inverse ? -angle : angle));
      Value& first = row[s_.rotary_offset + (s_.interleaved ? 2 * i : i)];
      Value& second = row[s_.rotary_offset + (s_.interleaved ? 2 * i + 1 : pairs + i)];
      const Value a = first;
      const Value b = second;
      const double size = std::abs(a.exact) + a.slack + std::abs(b.exact) + b.slack;
      const double slack = (a.slack + b.slack) * kMagnitude + size * (angle_slack() + arithmetic());
      first = rounded(s_.kind, {a.exact * cos - b.exact * sin, slack});
      second = rounded(s_.kind, {b.exact * cos + a.exact * sin, slack});
    }
    return row;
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
      row.push_back(rounded(s_.kind, {y, (s_.format ? FLT_EPSILON : arithmetic()) * std::abs(y)}));
    }
    return row;
  }

  void expect_sum(const Tensor& heads, const Tensor& sums) {
    if (!sums) return;
    double sum = 0;
    for (const double x : heads.at(0, t_).values()) sum += x * x;
    expect(sums.slice(0, t_, 1), {{sum, 16 * arithmetic() * sum}});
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
  std::int64_t t_ = 0;
  Verdict verdict_;
};

}  // namespace

Verdict compare_with_reference(const Problem& problem) { return Reference(problem).run(); }

}  // namespace ropewalk::test
