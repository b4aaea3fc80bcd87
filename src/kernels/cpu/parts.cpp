#include "kernels/cpu/parts.hpp"

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/cpu/tiles.hpp"
#include "plan/packs.hpp"

namespace ropewalk::detail {
namespace {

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

void run_sequence(const CpuJob& job, const CpuTensors& tensors, std::int64_t first,
                  std::int64_t end) {
  if (!has_contiguous_rows(job.plan)) return run_in_tiles(job, tensors, first, end);
  for (std::int64_t token = first; token < end; ++token) job.run(job, tensors, token);
}

void run_tokens(const CpuJob& job, const CpuTensors& tensors, std::int64_t first,
                std::int64_t end) {
  const std::int64_t length = job.plan.sequence_length;
  if (length <= 1) return run_sequence(job, tensors, first, end);
  while (first < end) {
    const std::int64_t next = std::min(end, (first / length + 1) * length);
    run_sequence(job, tensors.in_sequence_of(first), first, next);
    first = next;
  }
}

}  // namespace

void run_part(const CpuJob& job, int part, int parts) {
  std::int64_t heads = 0;
  for (const Tensor& tensor : tensors_of(job.plan)) heads += tensor.heads;
  // A norm across heads needs a whole token.
  const bool by_token = std::ranges::any_of(
      tensors_of(job.plan), [](const Tensor& tensor) { return tensor.norm.adds_up_heads(); });
  const std::int64_t items = job.plan.tokens * (by_token ? 1 : heads);
  const auto start_of = [&](std::int64_t i) {
    return (items / parts * i + std::min(i, items % parts)) * (by_token ? heads : 1);
  };

  const cpu::DefaultFloatingPoint ieee;
  for (std::int64_t row = start_of(part), end = start_of(part + 1); row < end;) {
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
