#include <limits>

#include "support/views.hpp"

#if __has_include(<KokkosBlas3_gemm.hpp>)
#include <KokkosBlas3_gemm.hpp>
#endif

namespace ropewalk::test {
namespace {

using Default = Kokkos::DefaultExecutionSpace;

template <class T>
std::vector<float> limits_of() {
  using Limits = std::numeric_limits<T>;
  constexpr T largest = Limits::max();
  EXPECT_EQ(Limits::lowest(), -largest);
  EXPECT_NE(Limits::quiet_NaN(), Limits::quiet_NaN());
  EXPECT_EQ(Limits::infinity(), Limits::has_infinity ? HUGE_VALF : 0);
  return {largest,        Limits::min(),        Limits::denorm_min(), Limits::epsilon(),
          Limits::digits, Limits::min_exponent, Limits::max_exponent};
}

TEST(Scalars, HaveTheLimitsOfTheirFormats) {
  using testing::ElementsAre;
  EXPECT_THAT(limits_of<float16>(), ElementsAre(65504, 0x1p-14, 0x1p-24, 0x1p-10, 11, -13, 16));
  EXPECT_THAT(limits_of<bfloat16>(),
              ElementsAre(0x1.fep127, 0x1p-126, 0x1p-133, 0x1p-7, 8, -125, 128));
  EXPECT_THAT(limits_of<float8_e4m3>(), ElementsAre(448, 0x1p-6, 0x1p-9, 0x1p-3, 4, -5, 9));
  EXPECT_THAT(limits_of<float8_e5m2>(), ElementsAre(57344, 0x1p-14, 0x1p-16, 0x1p-2, 3, -13, 16));
  EXPECT_THAT(limits_of<float8_e4m3fnuz>(), ElementsAre(240, 0x1p-7, 0x1p-10, 0x1p-3, 4, -6, 8));
}

TEST(Scalars, AnAssignmentRoundsOnce) {
  bfloat16 x = 256;
  EXPECT_EQ(x += 1, 256);
  EXPECT_EQ(x += 1 + 0x1p-30, 258);
  EXPECT_EQ(x -= bfloat16(2), 256);
  EXPECT_EQ(x *= float16(0.75), 192);
  EXPECT_EQ(x /= 3.0F, 64);
}

template <class T>
struct Reduce {
  Dense<T***, Default> x = filled<T***, Default>({-1, -2, -0.5}, 6, 1, 1);

  template <class Reducer>
  struct Step {
    Dense<T***, Default> x;
    Reducer reducer;

    KOKKOS_FUNCTION void operator()(int i, T& result) const { reducer.join(result, x(i, 0, 0)); }
  };

  template <class Reducer>
  [[nodiscard]] float by() const {
    T result{};
    const Reducer reducer(result);
    Kokkos::parallel_reduce(6, Step<Reducer>{x, reducer}, reducer);
    return result;
  }

  KOKKOS_FUNCTION void operator()(int i, T& sum) const { sum += x(i, 0, 0) * x(i, 0, 0); }
};

template <class T>
class HalfScalars : public testing::Test {};
using Halves = testing::Types<float16, bfloat16>;
TYPED_TEST_SUITE(HalfScalars, Halves, );

TYPED_TEST(HalfScalars, CanBeReduced) {
#if KOKKOS_VERSION >= 40000
  using T = TypeParam;
  const Reduce<T> reduce;
  T squares{};
  Kokkos::parallel_reduce(6, reduce, squares);
  EXPECT_EQ(squares, 10.5);
  EXPECT_EQ(reduce.template by<Kokkos::Sum<T>>(), -7);
  EXPECT_EQ(reduce.template by<Kokkos::Prod<T>>(), 1);
  EXPECT_EQ(reduce.template by<Kokkos::Min<T>>(), -2);
  EXPECT_EQ(reduce.template by<Kokkos::Max<T>>(), -0.5);
#else
  GTEST_SKIP() << "this Kokkos reduces no type of two bytes";
#endif
}

TYPED_TEST(HalfScalars, KokkosKernelsMultipliesThem) {
#if __has_include(<KokkosBlas3_gemm.hpp>)
  using T = TypeParam;
  const auto a = filled<T**, Default>({1, 2, 3, 4, 5, 6}, 2, 3);
  const auto c = filled<T**, Default>({1}, 2, 2);
  KokkosBlas::gemm("N", "T", T(2), a, a, T(1), c);
  EXPECT_THAT(values_of(c), testing::ElementsAre(29, 65, 65, 155));
#else
  GTEST_SKIP() << "this build has no Kokkos Kernels";
#endif
}

}  // namespace
}  // namespace ropewalk::test
