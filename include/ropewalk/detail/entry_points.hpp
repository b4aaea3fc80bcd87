#pragma once

#include <array>
#include <cstdint>

#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/gradients.hpp"
#include "ropewalk/options.hpp"

// The compiled side of the public templates. A null pointer, or an Array without a type, is an
// argument that was left out.
namespace ropewalk::detail {

void apply_rope(const Instance& on, const InOut& q, const InOut* k, const InOut* v,
                const AngleSource& angles, const RopeOptions& options);

void apply_rope_backward(const Instance& on, const InOut& dq, const InOut* dk,
                         const AngleSource& angles, const RopeOptions& options,
                         const Gradients& gradients);

void apply_rms_norm(const Instance& on, const InOut& q, const RmsNorm& q_norm, const InOut* k,
                    const RmsNorm* k_norm, const LaunchOptions& options);

void apply_hadamard(const Instance& on, const InOut& x, std::int64_t block,
                    const LaunchOptions& options);

void sum_squares(const Instance& on, const Array& q, const Array& k, const Array& q_sums,
                 const Array& k_sums, const LaunchOptions& options);

void write_kv_cache(const Instance& on, const Array& k, const Array& v, const CacheLayout& cache,
                    const SlotSource& slots, const CacheOptions& options);

void gather_kv_cache(const Instance& on, const Array& k, const Array& v, const CacheLayout& cache,
                     const SlotSource& slots, const CacheOptions& options);

void rope_and_cache(const Instance& on, const InOut& q, const InOut& k, const InOut& v,
                    const AngleSource& angles, const CacheLayout& cache, const SlotSource& slots,
                    const RopeOptions& options);

/// The operands of an MLA concat: whole = [nope | rope].
struct Concat {
  Output whole;
  Array nope;
  Array rope;
};

void concat_mla_k(const Instance& on, const Concat& k, const AngleSource* angles,
                  const RopeOptions& options);

void concat_mla_q(const Instance& on, const Concat& q, const AngleSource* angles,
                  const RopeOptions& options);

void rope_and_cache_mla(const Instance& on, const Concat& q, const InOut& k_rope,
                        const InOut& latent, const AngleSource& angles, const CacheLayout& cache,
                        const SlotSource& slots, const RopeOptions& options);

void shift_keys(const Instance& on, const AngleSource& angles, const CacheLayout& cache,
                const SlotSource& slots, const RopeOptions& options);

void copy_pages(const Instance& on, const CacheLayout& cache, const Array& sources,
                const Array& targets, const CacheOptions& options);

void check_slots(const Instance& on, std::int64_t tokens, const CacheLayout& cache,
                 const SlotSource& slots);

void warm_up(const Instance& on);

enum class PageOrder { nhd, hnd, x_packed, transposed };

PageLayout page_layout(PageOrder order, const Output& pages);
PageLayout page_layout(PageOrder order, const Quantised& pages);
CacheLayout entry_cache_layout(const Array& entries, const EntryFormat& format);
CacheLayout mla_cache_layout(const Output& entries, std::int64_t latent_width);
CacheLayout deepseek_fp8_cache_layout(const Array& entries, Type key_type,
                                      bool power_of_two_scales);
CacheLayout with_hadamard(CacheLayout cache, std::int64_t key_block, std::int64_t value_block);
QuantisedOutput output_layout(const Quantised& output, const Array& factors, double multiplier);

/// [tokens, heads * head_size] as [tokens, heads, head_size].
Array split_heads(const Array& flat, std::int64_t head_size);

/// [batch, seq, ...] as [batch * seq, ...].
Array merge_tokens(const Array& batched);

/// [tokens, (q_heads + 2 * kv_heads) * head_size] as q, k and v.
std::array<Array, 3> split_qkv(const Array& qkv, std::int64_t q_heads, std::int64_t kv_heads);

}  // namespace ropewalk::detail
