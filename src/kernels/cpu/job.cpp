#include "kernels/cpu/job.hpp"

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/cache_reader.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/large_stores.hpp"
#include "kernels/cpu/staged.hpp"
#include "kernels/unit.hpp"
#include "plan/faults.hpp"
#include "plan/packs.hpp"
#include "plan/refuse.hpp"
#include "plan/types.hpp"

namespace ropewalk::detail {
namespace {

using cpu::InstructionSet;

TokenKernel best_kernel(Plan& plan, int widest) {
  [[maybe_unused]] const InstructionSet set = chosen_instruction_set();
#if defined(ROPEWALK_X86_KERNELS)
  TokenKernel kernel = nullptr;
  if (set == InstructionSet::avx512)
    kernel = choose_token_kernel<InstructionSet::avx512>(plan, widest);
  if (kernel == nullptr && (set == InstructionSet::avx512 || set == InstructionSet::avx2))
    kernel = choose_token_kernel<InstructionSet::avx2>(plan, widest);
  if (kernel != nullptr) return kernel;
#elif defined(ROPEWALK_ARM_KERNELS)
  if (set == InstructionSet::neon) return choose_token_kernel<InstructionSet::neon>(plan, widest);
#endif
  return choose_token_kernel<InstructionSet::portable>(plan, widest);
}

/// Returns choose<Set>() for the best set, where AVX-512 has no code of its own.
template <class Choose>
auto with_set_up_to_avx2(const Choose& choose) {
  [[maybe_unused]] const InstructionSet set = chosen_instruction_set();
#if defined(ROPEWALK_X86_KERNELS)
  if (set == InstructionSet::avx2 || set == InstructionSet::avx512)
    return choose.template operator()<InstructionSet::avx2>();
#elif defined(ROPEWALK_ARM_KERNELS)
  if (set == InstructionSet::neon) return choose.template operator()<InstructionSet::neon>();
#endif
  return choose.template operator()<InstructionSet::portable>();
}

Staging staging_of(const Plan& plan, const Tensor& tensor) {
  if (!tensor.is_extended() && !plan.rotation.shifts) return {};
  constexpr std::uint32_t moments = sizeof(Moments<double>);
  Staging staging;
  staging.heads_pitch = tensor.head.width * size_of(plan.type);
  staging.heads = std::min<std::uint32_t>(
      tensor.heads, (kCpuScratchBytes - 2 * kStagedTokenBytes) / (staging.heads_pitch + moments));
  staging.lay_out(moments);
  staging.plan_passes(plan, tensor);
  if (tensor.groups) staging.groups = tensor.groups.width.divide(tensor.head.width).quotient;
  return staging;
}

}  // namespace

CpuTensor CpuTensor::heads(std::int64_t first, std::int64_t end) const {
  first = std::max<std::int64_t>(first, 0);
  const auto skip = [&](auto& view, int axis) {
    if (view.data != nullptr) view = view.displaced(first, view.byte_strides[axis]);
  };
  CpuTensor part = *this;
  part.tensor.heads = static_cast<std::uint32_t>(std::min<std::int64_t>(end, tensor.heads) - first);
  skip(part.tensor.source, 1);
  skip(part.tensor.target, 1);
  skip(part.tensor.cache.first_chunk, 2);
  skip(part.tensor.encoding.scales, 0);
  skip(part.tensor.groups.scales, 3);
  skip(part.tensor.target_in_pages.factors, 2);
  skip(part.tensor.norm.weight, 0);
  skip(part.tensor.norm.bias, 0);
  return part;
}

CpuTensors CpuTensors::in_sequence_of(std::int64_t token) const {
  CpuTensors moved = *this;
  for (int i = 0; i < count; ++i) {
    Tensor& tensor = moved.at[i].tensor;
    tensor.source = tensor.source_gap.closed(tensor.source, token);
    tensor.target = tensor.target_gap.closed(tensor.target, token);
    tensor.source_gap = tensor.target_gap = {};
  }
  return moved;
}

CpuJob prepare_cpu_job(Plan& plan) {
  choose_non_temporal_stores(plan);
  CpuTensors tensors;
  const int widest = widest_pack(plan, Alignment::free);
  int in_a_register = widest;
  for (const Tensor& tensor : tensors_of(plan)) {
    const CacheAxis cache = has_contiguous_cache(plan, tensor) ? CacheAxis::simple : CacheAxis::any;
    const StepAxis steps = steps_needed(plan, tensor);
    int plain_pack = widest;
    while (plain_pack > 1 && !is_plain(tensor.head, plain_pack)) plain_pack /= 2;
    // A plain head's variant is worth narrower registers. Its pack of bfloat16 widens into two.
    if (plain_pack >= 8 && includes(StepAxis::norm, steps)) {
      in_a_register = std::min(in_a_register, plain_pack / (plan.type == Type::bfloat16 ? 2 : 1));
    }
    tensors.at[tensors.count++] = {tensor, tensor.has_cache() ? cache : CacheAxis::none, steps,
                                   plain_pack, staging_of(plan, tensor)};
  }
  return {plan, Lookups<std::int64_t>(plan), best_kernel(plan, in_a_register), tensors};
}

BackwardSlice prepare_cpu_backward(Backward& backward) {
  // Enough slices for any thread count that is likely, yet few beside the tokens.
  const std::int64_t slices =
      std::min<std::int64_t>({(backward.plan.tokens + 15) / 16, 256, rows_that_fit(backward)});
  place_partial_sums(backward, {slices, slices});
  backward.slices = slices;
  const int widest = widest_pack(backward.plan, Alignment::free);
  return with_set_up_to_avx2(
      [&]<InstructionSet Set>() { return choose_backward_slice<Set>(backward, widest); });
}

CpuReader* cpu_reader_for(Type type) {
  return with_set_up_to_avx2([&]<InstructionSet Set>() { return choose_reader<Set>(type); });
}

void throw_at_bad_index(const std::string& label, const Plan& plan) {
  if (!plan.rotation.enabled && !plan.rotation.has_positions && !plan.addressing.enabled) return;
  const Lookups<std::int64_t> lookups(plan);
  for (std::int64_t token = 0; token < plan.tokens; ++token) {
    const Fault fault = lookups.fault_of(token);
    if (!fault) continue;
    const std::string what = describe_fault(token, fault.kind, fault.value);
    if (!has_a_range(fault.kind)) refuse<IndexError>(label, what);
    const bool is_past_the_regime = fault.kind == IndexKind::position && fault.value > 0 &&
                                    plan.rotation.model.position_limit < kComputedPositions;
    refuse<IndexError>(label, what, "; it must be from ", fault.lowest, " to ", fault.highest,
                       fault.highest == INT64_MAX ? ", so cu_seqlens must never fall" : "",
                       is_past_the_regime ? ", or the frequencies need a larger seq_len" : "");
  }
}

}  // namespace ropewalk::detail
