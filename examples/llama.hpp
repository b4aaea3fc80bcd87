// A Llama-family model in float32, for one sequence. Kokkos Kernels does the products, and ropewalk
// the norms, the rotation and the paged cache.
#pragma once

#include <KokkosBlas3_gemm.hpp>
#include <cmath>
#include <numeric>
#include <optional>
#include <ropewalk/device.hpp>
#include <ropewalk/ropewalk.hpp>

#include "cache_formats.hpp"
#include "checkpoint.hpp"

namespace example {

using Exec = Kokkos::DefaultExecutionSpace;
using Cache = ropewalk::PagedCache<Exec::memory_space>;
using Indices = Kokkos::View<int*>;
using BlockTable = Kokkos::View<int**, Kokkos::LayoutRight>;  // [sequences, pages]
using Elements = Kokkos::MDRangePolicy<Exec, Kokkos::Rank<2>>;

constexpr int kPageSize = 16;
constexpr int kPack = 8;  // Channels that attention reads from the cache at once.

inline Indices indices_of(const std::vector<int>& values) {
  Indices view("indices", values.size());
  Kokkos::deep_copy(view,
                    Kokkos::View<const int*, Kokkos::HostSpace>(values.data(), values.size()));
  return view;
}

/// The sizes that the rotation's config does not have.
struct Sizes {
  std::size_t vocabulary, hidden, intermediate;
  double epsilon;
};

struct Linear {
  Matrix weight;  // [outputs, inputs]
  Vector bias;    // It may be empty.

  Linear(const Checkpoint& file, const std::string& name, std::size_t outputs, std::size_t inputs)
      : weight(file.matrix(name + ".weight", outputs, inputs)),
        bias(file.has(name + ".bias") ? file.vector(name + ".bias", outputs) : Vector()) {}

  /// y += x * weight^T + bias
  void add(const Matrix& x, const Matrix& y) const {
    KokkosBlas::gemm("N", "T", 1.0F, x, weight, 1.0F, y);
    if (bias.size() == 0) return;
    const Vector b = bias;
    Kokkos::parallel_for(
        "bias", Elements({0, 0}, {y.extent_int(0), y.extent_int(1)}),
        KOKKOS_LAMBDA(int token, int i) { y(token, i) += b(i); });
  }

  Matrix operator()(const Matrix& x) const {
    Matrix y("y", x.extent(0), weight.extent(0));
    add(x, y);
    return y;
  }
};

/// A token's hidden state is one wide head.
inline Matrix normalised(const Matrix& x, const ropewalk::RmsNorm& norm) {
  Matrix y("normalised", x.extent(0), x.extent(1));
  const auto as_head = [](const Matrix& m) { return ropewalk::split_heads(m, m.extent_int(1)); };
  ropewalk::apply_rms_norm(Exec(), ropewalk::into(as_head(y), as_head(x)), norm);
  return y;
}

/// Causal attention over a cache of any format, with a team for each query head of each token.
/// decode_attention.hpp has a faster and longer one.
template <class Heads>
Matrix attend(const Heads& q, const Cache& cache, const BlockTable& table, int first_position,
              int kv_heads) {
  namespace device = ropewalk::device;
  using Team = Kokkos::TeamPolicy<Exec>::member_type;
  using Scores = Kokkos::View<float*, Exec::scratch_memory_space, Kokkos::MemoryUnmanaged>;
  const int tokens = q.extent_int(0), heads = q.extent_int(1), size = q.extent_int(2);
  const auto keys = device::keys_of<float>(Exec(), cache);
  const auto values = device::values_of<float>(Exec(), cache);
  Matrix out("attention", tokens, heads * size);
  Kokkos::TeamPolicy<Exec> teams(tokens * heads, Kokkos::AUTO);
  teams.set_scratch_size(1, Kokkos::PerTeam(Scores::shmem_size(first_position + tokens)));
  Kokkos::parallel_for(
      "attend", teams, KOKKOS_LAMBDA(const Team& team) {
        const int token = team.league_rank() / heads, head = team.league_rank() % heads;
        const int kv_head = head / (heads / kv_heads), length = first_position + token + 1;
        const Scores scores(team.team_scratch(1), length);
        float largest = 0;
        Kokkos::parallel_reduce(
            Kokkos::TeamThreadRange(team, length),
            [&](int position, float& most) {
              const auto slot = device::slot_at(keys, table, 0, position);
              float dot = 0;
              for (int first = 0; first < size; first += kPack) {
                const auto k = device::read_pack<kPack>(keys, slot, kv_head, first);
                for (int i = 0; i < kPack; ++i) dot += q(token, head, first + i) * k[i];
              }
              scores(position) = dot / sqrtf(static_cast<float>(size));
              most = fmaxf(most, scores(position));
            },
            Kokkos::Max<float>(largest));
        team.team_barrier();
        Kokkos::parallel_for(Kokkos::TeamThreadRange(team, size / kPack), [&](int pack) {
          float total = 0, sums[kPack] = {};
          for (int position = 0; position < length; ++position) {
            const auto slot = device::slot_at(values, table, 0, position);
            const auto v = device::read_pack<kPack>(values, slot, kv_head, pack * kPack);
            const float weight = expf(scores(position) - largest);
            total += weight;
            for (int i = 0; i < kPack; ++i) sums[i] += weight * v[i];
          }
          for (int i = 0; i < kPack; ++i)
            out(token, head * size + pack * kPack + i) = sums[i] / total;
        });
      });
  return out;
}

struct Layer {
  ropewalk::RmsNorm attention_norm, mlp_norm;
  std::optional<ropewalk::RmsNorm> q_norm, k_norm;  // Qwen3 has these.
  Linear q, k, v, o, gate, up, down;
  Cache cache;
};

class Llama {
 public:
  /// It has room for `most_tokens`, in a cache of the format that cache_formats.hpp names so.
  Llama(const Checkpoint& file, const ropewalk::RopeConfig& rope, const Sizes& sizes,
        bool ties_embeddings, int most_tokens, const std::string& format)
      : head_size_(rope.head_size),
        phase_steps_(ropewalk::make_phase_steps(Exec(), rope.frequencies)),
        embeddings_(file, "model.embed_tokens", sizes.vocabulary, sizes.hidden),
        logits_(ties_embeddings && !file.has("lm_head.weight")
                    ? embeddings_
                    : Linear(file, "lm_head", sizes.vocabulary, sizes.hidden)),
        last_norm_{file.vector("model.norm.weight", sizes.hidden), sizes.epsilon} {
    if (head_size_ % kPack != 0) throw std::runtime_error("head_dim needs to be a multiple of 8");
    std::vector<int> pages((most_tokens - 1) / kPageSize + 1);
    std::iota(pages.rbegin(), pages.rend(), 0);  // A sequence's pages may lie in any order.
    table_ = BlockTable("block_table", 1, pages.size());
    Kokkos::deep_copy(Kokkos::subview(table_, 0, Kokkos::ALL), indices_of(pages));

    const std::size_t size = head_size_, kv_heads = rope.kv_heads.value(), hidden = sizes.hidden;
    const std::size_t q_width = rope.query_heads.value() * size, kv_width = kv_heads * size;
    for (int number = 0; number < rope.layers.value(); ++number) {
      const std::string layer = "model.layers." + std::to_string(number) + ".";
      const auto norm = [&](const std::string& name, std::size_t width) {
        return ropewalk::RmsNorm{file.vector(layer + name + ".weight", width), sizes.epsilon};
      };
      const bool has_qk_norm = file.has(layer + "self_attn.q_norm.weight");
      layers_.push_back(
          {.attention_norm = norm("input_layernorm", hidden),
           .mlp_norm = norm("post_attention_layernorm", hidden),
           .q_norm = has_qk_norm ? std::optional(norm("self_attn.q_norm", size)) : std::nullopt,
           .k_norm = has_qk_norm ? std::optional(norm("self_attn.k_norm", size)) : std::nullopt,
           .q = {file, layer + "self_attn.q_proj", q_width, hidden},
           .k = {file, layer + "self_attn.k_proj", kv_width, hidden},
           .v = {file, layer + "self_attn.v_proj", kv_width, hidden},
           .o = {file, layer + "self_attn.o_proj", hidden, q_width},
           .gate = {file, layer + "mlp.gate_proj", sizes.intermediate, hidden},
           .up = {file, layer + "mlp.up_proj", sizes.intermediate, hidden},
           .down = {file, layer + "mlp.down_proj", hidden, sizes.intermediate},
           .cache = make_cache<float>(format, {pages.size(), kPageSize, kv_heads, size})});
    }
  }

  /// Takes the prompt or the latest token, and returns the likeliest one to follow.
  int next(const std::vector<int>& tokens) {
    const int count = static_cast<int>(tokens.size());
    const Matrix x("hidden", count, embeddings_.weight.extent(1));
    for (int i = 0; i < count; ++i) {
      Kokkos::deep_copy(Kokkos::subview(x, i, Kokkos::ALL),
                        Kokkos::subview(embeddings_.weight, tokens[i], Kokkos::ALL));
    }
    const Indices cu_seqlens = indices_of({0, count});
    const auto angles = ropewalk::computed_angles(
        phase_steps_, ropewalk::ragged_positions(cu_seqlens, indices_of({length_})));
    const auto slots = ropewalk::block_table(table_, indices_of({length_ + count}), cu_seqlens);

    for (const Layer& layer : layers_) {
      const Matrix input = normalised(x, layer.attention_norm);
      const Matrix all_q = layer.q(input), all_k = layer.k(input), all_v = layer.v(input);
      const auto q = ropewalk::split_heads(all_q, head_size_);
      const auto k = ropewalk::split_heads(all_k, head_size_);
      const auto v = ropewalk::split_heads(all_v, head_size_);
      ropewalk::rope_and_cache(Exec(), q, k, v, angles, layer.cache, slots,
                               {.q_norm = layer.q_norm, .k_norm = layer.k_norm, .store_k = false});
      layer.o.add(attend(q, layer.cache, table_, length_, k.extent_int(1)), x);
      add_mlp(layer, x);
    }
    length_ += count;

    const Matrix last = Kokkos::subview(x, std::pair(count - 1, count), Kokkos::ALL);
    const auto logits = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(),
                                                            logits_(normalised(last, last_norm_)));
    return static_cast<int>(std::max_element(logits.data(), logits.data() + logits.size()) -
                            logits.data());
  }

  static void add_mlp(const Layer& layer, const Matrix& x) {
    const Matrix input = normalised(x, layer.mlp_norm);
    const Matrix gate = layer.gate(input), up = layer.up(input);
    Kokkos::parallel_for(
        "swiglu", Elements({0, 0}, {up.extent_int(0), up.extent_int(1)}),
        KOKKOS_LAMBDA(int token, int i) {
          up(token, i) *= gate(token, i) / (1 + expf(-gate(token, i)));
        });
    layer.down.add(up, x);
  }

 private:
  std::int64_t head_size_;
  ropewalk::PhaseSteps<Exec::memory_space> phase_steps_;
  Linear embeddings_;
  Linear logits_;
  ropewalk::RmsNorm last_norm_;
  std::vector<Layer> layers_;
  BlockTable table_;
  int length_ = 0;
};

}  // namespace example
