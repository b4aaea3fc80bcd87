#include "kernels/cpu/shares.hpp"

#include <algorithm>
#include <cfenv>
#include <cstdint>
#include <span>

#include "kernels/cpu/tiles.hpp"
#include "plan/packs.hpp"

namespace ropewalk::detail {
namespace {

/// A program linked with fast math flushes subnormals to zero in all its threads.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

/// Here heads are counted through all the tensors.
CpuTensors heads_of(const CpuTensors& all, std::int64_t first, std::int64_t end) {
  CpuTensors some;
  for (const CpuTensor& whole : std::span(all.at, all.count)) {
    const std::int64_t heads = whole.tensor.heads;
    if (first < heads && end > 0) some.at[some.count++] = whole.heads(first, end);
    first -= heads;
    end -= heads;
  }
  return some;
}

void run_tokens(const CpuJob& job, const CpuTensors& tensors, std::int64_t first,
                std::int64_t end) {
  if (!has_contiguous_rows(job.plan)) return run_in_tiles(job, tensors, first, end);
  for (std::int64_t token = first; token < end; ++token) job.run(job, tensors, token);
}

}  // namespace

void run_share(const CpuJob& job, int share, int shares) {
  std::int64_t heads = 0;
  for (const Tensor& tensor : tensors_of(job.plan)) heads += tensor.heads;
  const std::int64_t rows = job.plan.tokens * heads;
  const auto start_of = [&](std::int64_t i) {
    return rows / shares * i + std::min(i, rows % shares);
  };

  const DefaultFloatingPoint ieee;
  for (std::int64_t row = start_of(share), end = start_of(share + 1); row < end;) {
    const std::int64_t token = row / heads;
    const std::int64_t head = row % heads;
    if (const std::int64_t tokens = (end - row) / heads; head == 0 && tokens > 0) {
      run_tokens(job, job.tensors, token, token + tokens);
      row += tokens * heads;
    } else {
      const std::int64_t count = std::min(heads - head, end - row);
      run_tokens(job, heads_of(job.tensors, head, head + count), token, token + 1);
      row += count;
    }
  }
  cpu::finish_non_temporal_stores();
}

}  // namespace ropewalk::detail
