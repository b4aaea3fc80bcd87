#include "support/check.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "ropewalk/error.hpp"

namespace ropewalk::test {
namespace {

std::string find_stray_write(const Problem& problem) {
  for (const auto& buffer : problem.arena.buffers()) {
    if (buffer->after == buffer->before) continue;
    for (std::size_t i = 0; i < buffer->before.size(); ++i) {
      if (buffer->after[i] == buffer->before[i] || buffer->may_change[i]) continue;
      return "byte " + std::to_string(i) + " of " + buffer->name + " must not change";
    }
  }
  return {};
}

/// A call with no element to write launches nothing, and so reads no index.
bool has_work(const Scenario& s) {
  return s.operation == Operation::mla || (s.has_q() && s.q_heads > 0) ||
         (!s.is_mla() && s.has_k && s.kv_heads > 0);
}

std::string judge_status(const Problem& problem, const BadIndices& found, std::int64_t bad_tokens) {
  if (found.count == bad_tokens && (found.count == 0 || problem.tokens.at(found.token).is_bad))
    return {};
  return "expected " + std::to_string(bad_tokens) + " bad tokens, but " + to_string(found);
}

/// The outputs that are not their own inputs.
std::vector<Tensor> separate_outputs(const Problem& problem) {
  const Scenario& s = problem.scenario;
  if (s.operation == Operation::gather) return {problem.k, problem.v};
  std::vector<Tensor> outputs;
  if (s.has_q() && problem.q_out.tensor.buffer != problem.q.buffer)
    outputs.push_back(problem.q_out.tensor);
  if (s.has_q() && s.has_k && !s.is_concat() && problem.k_out.buffer != problem.k.buffer)
    outputs.push_back(problem.k_out);
  for (const Tensor& other : {problem.v_out, problem.q_out.group_scales}) {
    if (other) outputs.push_back(other);
  }
  return outputs;
}

std::string judge_skipped_tokens(const Problem& problem) {
  for (const Tensor& output : separate_outputs(problem)) {
    for (std::size_t token = 0; token < problem.tokens.size(); ++token) {
      if (!problem.tokens[token].is_bad) continue;
      const Tensor heads = output.at(0, static_cast<std::int64_t>(token));
      heads.allow_changes();
      for (const std::uint64_t bits : heads.results()) {
        if (output.kind == Kind::byte ? bits != 0xff : !std::isnan(decode(output.kind, bits)))
          return "a skipped token is not NaN in " + output.buffer->name;
      }
    }
  }
  return {};
}

}  // namespace

Verdict check(const Backend& backend, const Scenario& scenario) {
  const Problem problem(scenario);
  const std::int64_t bad_tokens =
      std::count_if(problem.tokens.begin(), problem.tokens.end(),
                    [&](const Token& token) { return token.is_bad && has_work(scenario); });
  const bool must_throw =
      problem.must_be_refused || (scenario.defect == Defect::loud_indices && bad_tokens > 0);

  for (const auto& buffer : problem.arena.buffers()) backend.upload(*buffer);
  BadIndices status;
  std::string error;
  try {
    status = backend.call(problem);
  } catch (const Error& refusal) {
    error = refusal.what();
  }
  for (const auto& buffer : problem.arena.buffers()) backend.download(*buffer);

  Verdict verdict;
  if (must_throw != !error.empty()) return {must_throw ? "the call was not refused" : error, {}};
  if (scenario.defect == Defect::garbage_indices) {
    for (const Tensor& output :
         {problem.q_out.tensor, problem.k_out, problem.k, problem.v, problem.keys.tensor,
          problem.values.tensor, problem.keys.group_scales, problem.values.group_scales,
          problem.v_out, problem.q_out.group_scales, problem.q_norm.own_sums,
          problem.k_norm.own_sums}) {
      if (output) output.allow_changes();
    }
  } else if (must_throw) {
    // They are written by a call before the one that throws.
    for (const Tensor& sums : {problem.q_norm.own_sums, problem.k_norm.own_sums}) {
      if (sums) sums.allow_changes();
    }
  } else {
    verdict = compare_with_reference(problem);
    if (verdict.failure.empty()) verdict.failure = judge_status(problem, status, bad_tokens);
    if (verdict.failure.empty() && scenario.fills_with_nan && backend.runs_gpu_kernels())
      verdict.failure = judge_skipped_tokens(problem);
  }
  if (verdict.failure.empty()) verdict.failure = find_stray_write(problem);
  return verdict;
}

testing::AssertionResult agree(const Backend& backend, const Scenario& scenario,
                               const Backend& other_backend, const Scenario& other) {
  const Verdict first = check(backend, scenario);
  if (!first.failure.empty()) {
    return testing::AssertionFailure() << first.failure << "\n"
                                       << backend.name() << " " << scenario;
  }
  const Verdict second = check(other_backend, other);
  if (second.failure.empty() && first.bits == second.bits) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << (second.failure.empty() ? "the bits differ" : second.failure) << "\n"
         << other_backend.name() << " " << other << "\nagainst " << backend.name() << " "
         << scenario;
}

void ScenarioTest::expect_same(Scenario scenario, Scenario plain) {
  scenario.kind = plain.kind = scenario.kind == Kind::byte ? Kind::byte : std::get<1>(GetParam());
  EXPECT_TRUE(agree(backend(), plain, backend(), scenario));
}

void ScenarioTest::expect_right(Scenario scenario) {
  const Scenario plain = scenario;
  for (const Layout layout : {Layout::left, Layout::padded, Layout::misaligned, Layout::mixed}) {
    scenario.layout = layout;
    scenario.as_separate_calls = layout == Layout::padded && scenario.defect == Defect::none;
    expect_same(scenario, plain);
  }
}

std::vector<ScenarioTest::ParamType> spaces_and_types() {
  std::vector<ScenarioTest::ParamType> cases;
  for (const auto& backend : backends()) {
    for (const Kind kind : {Kind::float16, Kind::bfloat16, Kind::float32, Kind::float64}) {
      cases.emplace_back(backend.get(), kind);
    }
  }
  return cases;
}

std::string name_of_case(const testing::TestParamInfo<ScenarioTest::ParamType>& info) {
  return std::get<0>(info.param)->name() + "_" + name_of(std::get<1>(info.param));
}

}  // namespace ropewalk::test
