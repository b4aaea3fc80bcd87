// An attention layer from a config.json, checked against a dense computation in float64.
#include "gqa_layer.hpp"

namespace {

Vector exact_head(const ropewalk::RopeConfig& config, Seed seed, int token, int head) {
  const auto size = static_cast<int>(config.head_size);
  Vector x = exact_product(kInputSeed, seed, kHidden, token, head * size, size);
  if (seed == kValueSeed) return x;
  const double rms =
      std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / size + 1e-6);
  for (double& value : x) value /= rms;
  const std::size_t pairs = config.frequencies.radians.size();
  const bool is_split = config.pairing == ropewalk::Pairing::half_split;
  for (std::size_t i = 0; i < pairs; ++i) {
    turn(x[is_split ? i : 2 * i], x[is_split ? pairs + i : 2 * i + 1],
         token * config.frequencies.radians[i], config.frequencies.magnitude);
  }
  return x;
}

Vector dense_attention(const ropewalk::RopeConfig& config) {
  Vector all;
  for (int t = 0; t < kTokens; ++t) {
    for (int h = 0; h < kQueryHeads; ++h) {
      const Vector q = exact_head(config, kQuerySeed, t, h);
      Vector sum(q.size());
      double total = 0;
      for (int p = 0; p <= t; ++p) {
        const Vector k = exact_head(config, kKeySeed, p, h / kGroup);
        const Vector v = exact_head(config, kValueSeed, p, h / kGroup);
        const double weight =
            std::exp(std::inner_product(q.begin(), q.end(), k.begin(), 0.0) / std::sqrt(q.size()));
        total += weight;
        for (std::size_t d = 0; d < sum.size(); ++d) sum[d] += weight * v[d];
      }
      for (const double value : sum) all.push_back(value / total);
    }
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const ropewalk::RopeConfig config = ropewalk::read_config(argc > 1 ? argv[1] : "config.json");
  return compare("attention against float64", GqaLayer(config).generate(), dense_attention(config),
                 1e-4);
}
