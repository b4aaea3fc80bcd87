#pragma once

#include <KokkosBlas3_gemm.hpp>
#include <functional>
#include <ropewalk/ropewalk.hpp>

#include "made_up.hpp"

inline constexpr int kHidden = 96;
inline constexpr int kQueryHeads = 8;
inline constexpr int kKeyHeads = 2;
inline constexpr int kGroup = kQueryHeads / kKeyHeads;
inline constexpr int kPageSize = 4;
inline constexpr int kPrompt = 9;
inline constexpr int kTokens = 12;
enum Seed { kInputSeed, kQuerySeed, kKeySeed, kValueSeed };

using Pool = Kokkos::View<float****, Kokkos::LayoutRight>;  // [pages, page_size, heads, head_size]
using BlockTable = Kokkos::View<int**, Kokkos::LayoutRight>;

/// Causal attention for one sequence, read straight from the paged cache.
template <class Query>
Heads attend(const Query& q, const Pool& keys, const Pool& values, const BlockTable& table,
             int first_position) {
  const int size = q.extent_int(2);
  Heads out("out", q.extent(0), q.extent(1), size);
  const Kokkos::MDRangePolicy<Kokkos::Rank<2>> rows({0, 0}, {q.extent_int(0), q.extent_int(1)});
  Kokkos::parallel_for(
      "attend", rows, KOKKOS_LAMBDA(int t, int h) {
        float total = 0;
        for (int p = 0; p <= first_position + t; ++p) {
          const int page = table(0, p / kPageSize);
          float score = 0;
          for (int d = 0; d < size; ++d)
            score += q(t, h, d) * keys(page, p % kPageSize, h / kGroup, d);
          const float weight =
              expf(score / sqrtf(static_cast<float>(size)));  // Norms bound the score.
          total += weight;
          for (int d = 0; d < size; ++d)
            out(t, h, d) += weight * values(page, p % kPageSize, h / kGroup, d);
        }
        for (int d = 0; d < size; ++d) out(t, h, d) /= total;
      });
  return out;
}

/// Replaces each of a matrix's elements by its sum over all the shards.
using AddOverShards = std::function<void(const Matrix&)>;

/// One of `shards` slices of the heads of a grouped-query attention layer. Its norms go across all
/// the heads of all shards, as in MiniMax-M2 and OLMo.
class ShardedLayer {
 public:
  ShardedLayer(const ropewalk::RopeConfig& config, int shard, int shards,
               AddOverShards add_over_shards)
      : kv_heads_(kKeyHeads / shards),
        add_over_shards_(std::move(add_over_shards)),
        steps_(ropewalk::make_phase_steps(exec_, config.frequencies)),
        keys_("keys", 3, kPageSize, kv_heads_, config.head_size),
        values_("values", 3, kPageSize, kv_heads_, config.head_size) {
    const int kv_width = kv_heads_ * static_cast<int>(config.head_size);
    const int q_width = kGroup * kv_width;
    weights_ = matrix_of(kHidden, q_width + 2 * kv_width, [=](int row, int column) {
      if (column < q_width) return made_up(kQuerySeed, row, shard * q_width + column);
      const int seed = column < q_width + kv_width ? kKeySeed : kValueSeed;
      return made_up(seed, row, shard * kv_width + (column - q_width) % kv_width);
    });
  }

  /// The next `count` tokens: many at prefill, one at decode.
  Heads forward(int count) {
    const Matrix x = made_up_matrix(kInputSeed, count, kHidden, length_);
    const Matrix qkv("qkv", count, weights_.extent(1));
    KokkosBlas::gemm("N", "N", 1.0F, x, weights_, 0.0F, qkv);

    const auto cu_seqlens = indices_of({0, count});
    const auto starts = indices_of({length_});
    const auto lengths = indices_of({length_ + count});
    const auto [q, k, v] = ropewalk::split_qkv(qkv, kGroup * kv_heads_, kv_heads_);
    const Matrix sums("sums", 2, count);
    const auto q_sums = Kokkos::subview(sums, 0, Kokkos::ALL);
    const auto k_sums = Kokkos::subview(sums, 1, Kokkos::ALL);
    ropewalk::sum_squares(exec_, q, k, q_sums, k_sums);
    add_over_shards_(sums);
    const std::int64_t head_size = q.extent_int(2);
    const ropewalk::RmsNorm q_norm{
        .across_heads = true, .sums = q_sums, .total_width = kQueryHeads * head_size};
    const ropewalk::RmsNorm k_norm{
        .across_heads = true, .sums = k_sums, .total_width = kKeyHeads * head_size};
    ropewalk::rope_and_cache(
        exec_, q, k, v,
        ropewalk::computed_angles(steps_, ropewalk::ragged_positions(cu_seqlens, starts)),
        ropewalk::paged_cache(ropewalk::nhd_pages(keys_), ropewalk::nhd_pages(values_)),
        ropewalk::block_table(table_, lengths, cu_seqlens),
        {.q_norm = q_norm, .k_norm = k_norm, .store_k = false});

    Heads out = attend(q, keys_, values_, table_, length_);
    exec_.fence();  // The Views above must outlive the kernels.
    length_ += count;
    return out;
  }

  /// Prefill, then decode: [kTokens, heads, head_size].
  Vector generate() {
    Vector all = values_of(forward(kPrompt));
    while (length_ < kTokens) {
      const Vector next = values_of(forward(1));
      all.insert(all.end(), next.begin(), next.end());
    }
    return all;
  }

 private:
  Kokkos::DefaultExecutionSpace exec_;
  int kv_heads_;
  AddOverShards add_over_shards_;
  ropewalk::PhaseSteps<Pool::memory_space> steps_;
  Pool keys_;
  Pool values_;
  Kokkos::View<int*> pages_ = indices_of({2, 0, 1});
  BlockTable table_{pages_.data(), 1, 3};
  Matrix weights_;
  int length_ = 0;
};
