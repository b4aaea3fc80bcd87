#include "support/reference.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <sstream>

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

class Reference {
 public:
  explicit Reference(const Problem& problem) : p_(problem), s_(problem.scenario) {}

  Verdict run() {
    for (t_ = 0; t_ < s_.tokens; ++t_) {
      if (token().is_bad) continue;
      if (s_.operation == Operation::gather) {
        gather(p_.k, p_.logical_keys(), p_.keys.scale);
        gather(p_.v, p_.logical_values(), p_.values.scale);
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

  [[nodiscard]] Row normalised(Row row, NormKind norm, const Tensor& weight) const {
    if (norm == NormKind::none) return row;
    double squares = 0;
    for (const Value& x : row) squares += x.exact * x.exact;
    const double rms = std::sqrt(squares / static_cast<double>(row.size()) + kEpsilon);
    const std::vector<double> gains = weight ? weight.values() : std::vector(row.size(), 1.0);
    for (std::size_t d = 0; d < row.size(); ++d) {
      const double y = row[d].exact * (gains[d] + (norm == NormKind::unit_offset ? 1 : 0)) / rms;
      row[d] = rounded(s_.kind, {y, 16 * arithmetic() * std::abs(y)});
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
    for (int i = 0; i < pairs; ++i) {
      const double radians = p_.radians[i] / kAdapterFactors.at(token().adapter);
      const long double angle = static_cast<long double>(token().position.at(axis_of(i))) * radians;
      const auto cos = static_cast<double>(kMagnitude * std::cos(angle));
      const auto sin = static_cast<double>(kMagnitude * std::sin(s_.inverse ? -angle : angle));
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

  void expect(const Tensor& target, const Row& row, double scale = 1) {
    target.allow_changes();
    const std::vector<std::uint64_t> results = target.results();
    verdict_.bits.insert(verdict_.bits.end(), results.begin(), results.end());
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
      const double found = decode(target.kind, results.at(d));
      if (std::abs(found - wanted.exact) <= wanted.slack) continue;
      std::ostringstream message;
      message << target.buffer->name << " has " << found << " at token " << t_ << ", channel " << d
              << "; expected " << wanted.exact << " within " << wanted.slack;
      verdict_.failure = message.str();
    }
  }

  void grouped_query() {
    for (std::int64_t h = 0; h < (s_.has_q() ? s_.q_heads : 0); ++h) {
      expect(head(p_.q_out.tensor, h),
             rotated(normalised(row_of(head(p_.q, h)), s_.q_norm, p_.q_weight)),
             scale_of(p_.q_out.scale, h));
    }
    for (std::int64_t h = 0; h < (s_.has_k ? s_.kv_heads : 0); ++h) {
      const Row k = rotated(normalised(row_of(head(p_.k, h)), s_.k_norm, p_.k_weight));
      if (s_.has_q() && s_.store_k) expect(head(p_.k_out, h), k);
      if (!s_.has_cache() || token().page < 0) continue;
      expect(entry(p_.logical_keys()).at(0, h), k, scale_of(p_.keys.scale, h));
      expect(entry(p_.logical_values()).at(0, h), row_of(head(p_.v, h)),
             scale_of(p_.values.scale, h));
    }
  }

  void gather(const Tensor& target, const Tensor& pages, const Tensor& scales) {
    for (std::int64_t h = 0; h < (token().page < 0 ? 0 : s_.kv_heads); ++h) {
      Row row = row_of(entry(pages).at(0, h));
      for (Value& x : row) {
        const double y = x.exact * scale_of(scales, h);
        if (s_.fp8_cache) x = rounded(s_.kind, {y, arithmetic() * std::abs(y)});
      }
      expect(head(target, h), row);
    }
  }

  void concat() {
    for (std::int64_t h = 0; h < s_.q_heads; ++h) {
      Row row = row_of(head(p_.nope, h));
      const Row rope = rotated(row_of(head(p_.q, s_.operation == Operation::concat_k ? 0 : h)));
      row.insert(row.end(), rope.begin(), rope.end());
      expect(head(p_.q_out.tensor, h), row, scale_of(p_.q_out.scale, h));
    }
  }

  void write_latent() {
    const Row k = rotated(row_of(head(p_.k, 0)));
    if (s_.store_k) expect(head(p_.k_out, 0), k);
    if (token().page < 0) return;
    const Tensor bytes = entry(p_.values.tensor);
    if (!s_.is_deepseek()) {
      Row row = row_of(head(p_.v, 0));
      row.insert(row.end(), k.begin(), k.end());
      expect(bytes, row, scale_of(p_.values.scale, 0));
      return;
    }
    for (std::int64_t group = 0; group < 4; ++group) {
      const Row row = row_of(head(p_.v, 0).slice(0, 128 * group, 128));
      double most = 0;
      for (const Value& x : row) most = std::max(most, std::abs(x.exact));
      double scale = std::max(static_cast<float>(most) / 448, FLT_MIN);
      if (s_.scales == ScaleKind::deepseek_power_of_two) {
        scale = std::exp2(std::ceil(std::log2(std::max(scale, 1e-4))));
      }
      expect(bytes.slice(0, 128 * group, 128).as(Kind::e4m3), row, scale);
      expect(bytes.slice(0, 512 + 4 * group, 4).as(Kind::float32), {{scale}});
    }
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
