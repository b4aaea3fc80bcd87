// An MLA layer at prefill, up to the q and k that attention takes, checked in float64.
#include <KokkosBlas3_gemm.hpp>
#include <numeric>
#include <ropewalk/ropewalk.hpp>

#include "made_up.hpp"

namespace {

constexpr int kTokens = 6;
constexpr int kHeads = 4;
constexpr int kLatent = 64;
constexpr int kNope = 32;
constexpr int kRope = 16;
constexpr int kValue = 32;
enum Seed { kQuerySeed, kLatentSeed, kRopeSeed, kUpSeed };

template <class View>
auto channels(const View& heads, int first, int count) {
  return Kokkos::subview(heads, Kokkos::ALL, Kokkos::ALL, std::pair(first, first + count));
}

std::pair<Vector, Vector> forward(const ropewalk::Frequencies& frequencies) {
  const Kokkos::DefaultExecutionSpace exec;
  const Matrix projected_q = made_up_matrix(kQuerySeed, kTokens, kHeads * (kNope + kRope));
  const Matrix latent = made_up_matrix(kLatentSeed, kTokens, kLatent);
  const Matrix projected_rope = made_up_matrix(kRopeSeed, kTokens, kRope);
  const Matrix up_weights = made_up_matrix(kUpSeed, kLatent, kHeads * (kNope + kValue));
  const auto positions = indices_of({0, 1, 2, 3, 4, 5});
  const auto slots = indices_of({4, 5, 6, 7, 0, 1});
  const auto table = ropewalk::make_table(exec, frequencies, kTokens);
  const Heads entries("cache", 2, 4, kLatent + kRope);
  const Heads q("q", kTokens, kHeads, kNope + kRope);
  const Heads k("k", kTokens, kHeads, kNope + kRope);
  const Matrix kv("kv", kTokens, kHeads * (kNope + kValue));

  const auto q_parts = ropewalk::split_heads(projected_q, kNope + kRope);
  const auto k_rope = ropewalk::split_heads(projected_rope, kRope);
  ropewalk::rope_and_cache_mla(
      exec, q, channels(q_parts, 0, kNope), channels(q_parts, kNope, kRope), k_rope,
      ropewalk::split_heads(latent, kLatent), ropewalk::table_angles(table, positions),
      ropewalk::mla_cache(entries, kLatent), ropewalk::slot_mapping(slots),
      {.pairing = ropewalk::Pairing::interleaved});

  // Each head's k_nope lies beside its value, so it is strided.
  KokkosBlas::gemm("N", "N", 1.0F, latent, up_weights, 0.0F, kv);
  const auto k_nope = channels(ropewalk::split_heads(kv, kNope + kValue), 0, kNope);
  ropewalk::concat_mla_k(exec, k, k_nope, k_rope);
  return {values_of(q), values_of(k)};
}

std::pair<Vector, Vector> exact(const ropewalk::Frequencies& frequencies) {
  Vector q;
  Vector k;
  for (int t = 0; t < kTokens; ++t) {
    for (int h = 0; h < kHeads; ++h) {
      for (int d = 0; d < kNope + kRope; ++d)
        q.push_back(made_up(kQuerySeed, t, h * (kNope + kRope) + d));
      const Vector nope =
          exact_product(kLatentSeed, kUpSeed, kLatent, t, h * (kNope + kValue), kNope);
      k.insert(k.end(), nope.begin(), nope.end());
      for (int d = 0; d < kRope; ++d) k.push_back(made_up(kRopeSeed, t, d));
      for (double* rope : {&q[q.size() - kRope], &k[k.size() - kRope]}) {
        for (int i = 0; i < kRope / 2; ++i)
          turn(rope[2 * i], rope[2 * i + 1], t * frequencies.radians[i]);
      }
    }
  }
  return {q, k};
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ropewalk::Frequencies frequencies = ropewalk::make_frequencies(kRope, 10000);
  const auto [q, k] = forward(frequencies);
  const auto [exact_q, exact_k] = exact(frequencies);
  return compare("q against float64", q, exact_q, 1e-5) +
         compare("k against float64", k, exact_k, 1e-5);
}
