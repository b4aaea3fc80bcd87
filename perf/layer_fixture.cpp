// A float32 layer with Kokkos Kernels: its gemm for the projection, its BLAS-1 for an unfused RoPE.
#include <KokkosBlas1_mult.hpp>
#include <KokkosBlas3_gemm.hpp>

#include "plain_kokkos.hpp"
#include "profiler.hpp"
#include "token_indices.hpp"

namespace ropewalk::perf {
namespace {

using Exec = ROPEWALK_PERF_SPACE;
using Rows = Heads<float, Exec>;
using Matrix = Dense<float**, Exec>;
using Vector = Dense<float*, Exec>;

/// Kokkos Kernels 3.4 takes no execution space.
template <class Routine, class... Arguments>
void blas([[maybe_unused]] const Exec& exec, const Routine& routine,
          const Arguments&... arguments) {
#if KOKKOS_VERSION >= 40100
  routine(exec, arguments...);
#else
  routine(arguments...);
#endif
}

class LayerFixture : public Fixture {
 public:
  explicit LayerFixture(const Setup<Exec>& setup) : setup_(setup) {
    fill(exec_, as_rows(input_), noise_for(setup.seed, 3));
    fill(exec_, as_rows(weights_), noise_for(setup.seed, 4));
  }

  Outcome check(Arm arm) override {
    const std::array<Rows, 3> parts{q_, k_, v_};
    for (int i = 0; i < 3; ++i) fill(exec_, parts.at(i), noise_for(setup_.seed, i));
    if (projects()) keys_.spoil(exec_, ids_.slots);
    prologue(arm);
    const auto recipe = [&](int tensor) {
      return Recipe<Exec>{.noise = noise_for(setup_.seed, tensor),
                          .width = static_cast<int>(c_.head_size),
                          .rotary_dim = static_cast<int>(c_.rotary_dim),
                          .interleaved = c_.interleaved,
                          .positions = ids_.axes(1)};
    };
    Outcome outcome;
    judge<float>(outcome, exec_, recipe(0), q_, c_.tokens(), c_.q_heads);
    judge<float>(outcome, exec_, recipe(1), k_, c_.tokens(), c_.kv_heads);
    if (projects())
      judge<float>(outcome, exec_, recipe(1), InCache<float>{keys_.access, ids_.slots.data()},
                   c_.tokens(), c_.kv_heads);
    return outcome;
  }

  Work work(Arm arm, std::int64_t /*set*/) override {
    if (!projects()) return [=, this] { prologue(arm); };
    return [=, this] {
      in_region("projection", [&] {
        blas(
            exec_, [](const auto&... all) { KokkosBlas::gemm(all...); }, "N", "N", 1.0F, input_,
            weights_, 0.0F, qkv_);
      });
      in_region("prologue", [&] { prologue(arm); });
    };
  }

  Moves moves(std::int64_t /*set*/) override { return {}; }

 private:
  [[nodiscard]] bool projects() const { return c_.cache != CacheOrder::none; }
  static Rows as_rows(const Matrix& m) {
    return Dense<float***, Exec>(m.data(), m.extent(0), 1, m.extent(1));
  }

  [[nodiscard]] Rows heads(std::int64_t first, std::int64_t count) const {
    return Rows(
        qkv_.data() + first * c_.head_size,
        Kokkos::LayoutStride(c_.tokens(), qkv_.extent(1), count, c_.head_size, c_.head_size, 1));
  }

  void prologue(Arm arm) const {
    const RopeOptions options{.pairing =
                                  c_.interleaved ? Pairing::interleaved : Pairing::half_split};
    const auto angles = table_angles(table_, ids_.positions);
    if (arm == Arm::ropewalk && !projects()) return apply_rope(exec_, q_, k_, angles, options);
    if (arm == Arm::ropewalk) {
      return rope_and_cache(exec_, q_, k_, v_, angles, paged_cache(keys_.pages(), values_.pages()),
                            slot_mapping(ids_.slots), options);
    }
    rotate_with_blas(heads(0, c_.q_heads + c_.kv_heads));
    if (!projects()) return;
    plain::write(exec_, k_, keys_.access, ids_.slots);
    plain::write(exec_, v_, values_.access, ids_.slots);
  }

  /// `mult` scales the rows of a matrix, so each half goes to [tokens * pairs, heads] and back.
  void rotate_with_blas(const Rows& x) const {
    const std::int64_t count = x.extent(1);
    const std::int64_t step = c_.interleaved ? 2 : 1;
    const auto half = [&](int which) {
      return Rows(x.data() + which * (c_.interleaved ? 1 : pairs_),
                  Kokkos::LayoutStride(c_.tokens(), x.stride(0), pairs_, step, count, x.stride(1)));
    };
    const auto scratch = [&](int which) {
      return Matrix(&scratch_.data()[which * scratch_.stride(0)], cos_.size(), count);
    };
    const auto by_token = [&](int which) {
      return Dense<float***, Exec>(scratch(which).data(), c_.tokens(), pairs_, count);
    };
    const auto mult = [&](float keep, int to, float sign, const Matrix& factors, int from) {
      blas(
          exec_, [](const auto&... all) { KokkosBlas::mult(all...); }, keep, scratch(to), sign,
          Vector(factors.data(), factors.size()), scratch(from));
    };
    plain::look_up<Exec, float>(exec_, table_, ids_.positions, cos_, sin_);
    for (const int which : {0, 1}) Kokkos::deep_copy(exec_, by_token(which), half(which));
    for (const int which : {0, 1}) {
      mult(0, 2, 1, cos_, which);
      mult(1, 2, which == 0 ? -1 : 1, sin_, 1 - which);
      Kokkos::deep_copy(exec_, half(which), by_token(2));
    }
  }

  Setup<Exec> setup_;
  const Exec& exec_ = setup_.exec;
  const Case& c_ = setup_.shape;
  std::int64_t pairs_ = c_.rotary_dim / 2;
  TokenIndices<Exec> ids_{setup_};
  Matrix input_{"perf::input", std::size_t(c_.tokens()), std::size_t(c_.q_heads* c_.head_size)};
  Matrix weights_{"perf::weights", input_.extent(1),
                  std::size_t((c_.q_heads + 2 * c_.kv_heads) * c_.head_size)};
  Matrix qkv_{"perf::qkv", input_.extent(0), weights_.extent(1)};
  Rows q_ = heads(0, c_.q_heads);
  Rows k_ = heads(c_.q_heads, c_.kv_heads);
  Rows v_ = heads(c_.q_heads + c_.kv_heads, c_.kv_heads);
  Matrix table_ = make_table(exec_, make_frequencies(c_.rotary_dim, kBase), kPositions);
  Matrix cos_{"perf::cos", input_.extent(0), std::size_t(pairs_)};
  Matrix sin_{"perf::sin", input_.extent(0), std::size_t(pairs_)};
  Matrix scratch_{"perf::scratch", 3, cos_.size() * (c_.q_heads + c_.kv_heads)};
  PagePool<Exec, float> keys_{c_, CacheOrder::nhd, c_.pages(1), c_.kv_heads, c_.head_size};
  PagePool<Exec, float> values_{c_, CacheOrder::nhd, c_.pages(1), c_.kv_heads, c_.head_size};
};

}  // namespace

std::unique_ptr<Fixture> make_layer_fixture(const Setup<Exec>& setup) {
  return std::make_unique<LayerFixture>(setup);
}

}  // namespace ropewalk::perf
