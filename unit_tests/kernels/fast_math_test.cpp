// An application that is compiled and linked with -ffast-math. It compares only bits, since its own
// arithmetic knows neither NaN nor subnormals.
#include <algorithm>
#include <bit>
#include <ropewalk/device.hpp>

#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using testing::ElementsAre;

template <class Exec>
auto head_of(const std::vector<std::uint16_t>& bits) {
  std::vector<bfloat16> values(bits.size());
  std::ranges::transform(bits, values.begin(), [](auto b) { return std::bit_cast<bfloat16>(b); });
  return filled<bfloat16***, Exec>(values, 1, 1, values.size());
}

template <class View>
std::vector<int> bits_of(const View& view) {
  using Bits = std::conditional_t<sizeof(*view.data()) == 1, std::uint8_t, std::uint16_t>;
  std::vector<int> bits;
  for (const auto element : elements_of(view)) bits.push_back(std::bit_cast<Bits>(element));
  return bits;
}

ROPEWALK_SPACE_SUITE(FastMath);

TYPED_TEST(FastMath, ACallKeepsSubnormals) {
  const auto q = head_of<TypeParam>({0x0002, 0x0080});
  const auto cos = filled<float**, TypeParam>({0.5}, 1, 1);
  const auto sin = filled<float**, TypeParam>({0}, 1, 1);
  apply_rope(TypeParam(), q, token_angles(cos, sin));
  EXPECT_THAT(bits_of(q), ElementsAre(0x0001, 0x0040));
}

TYPED_TEST(FastMath, ACallQuantisesNanAndInfinity) {
  const auto k = head_of<TypeParam>({0x7fc0, 0x7f80, 0xff80, 0x8000});
  const Dense<float8_e4m3****, TypeParam> keys("keys", 1, 1, 1, 4);
  const Dense<float8_e4m3****, TypeParam> values("values", 1, 1, 1, 4);
  write_kv_cache(TypeParam(), k, k, paged_cache(nhd_pages(keys), nhd_pages(values)),
                 slot_mapping(indices<TypeParam>({0})));
  EXPECT_THAT(bits_of(keys), ElementsAre(0x7f, 0x7e, 0xfe, 0x80));
}

template <class T, class Bits>
void expect_every_number_to_return(Bits largest) {
  for (int magnitude = 0; magnitude <= largest; ++magnitude) {
    const float widened = std::bit_cast<T>(static_cast<Bits>(magnitude));
    ASSERT_EQ(std::bit_cast<Bits>(T(widened)), magnitude);
  }
}

TEST(FastMathScalars, ConvertAsEver) {
  expect_every_number_to_return<float16, std::uint16_t>(0x7c00);
  expect_every_number_to_return<bfloat16, std::uint16_t>(0x7f80);
  expect_every_number_to_return<float8_e4m3, std::uint8_t>(0x7f);
  expect_every_number_to_return<float8_e5m2fnuz, std::uint8_t>(0x80);
}

template <class Exec, class Q, class Steps>
void normalise_and_rotate_in_a_kernel(const Q& q, const Steps& steps) {
  Kokkos::parallel_for(
      Kokkos::RangePolicy<Exec>(0, 1), KOKKOS_LAMBDA(int /*item*/) {
        const auto head = Kokkos::subview(q, 0, 0, Kokkos::ALL);
        device::rms_norm(head, 1e-6);
        device::rotate(head, device::angles_at(steps, 100'000));
      });
}

TYPED_TEST(FastMath, DeviceFunctionsStayNearTheCalls) {
  const TypeParam exec;
  const auto steps = make_phase_steps(exec, make_frequencies(128, 1e4));
  const auto by_call = filled<float***, TypeParam>({1, -2, 0.5, 3, 0.3, 1.7, -1}, 1, 1, 128);
  const auto by_kernel = filled<float***, TypeParam>(values_of(by_call), 1, 1, 128);
  apply_rope(exec, by_call, computed_angles(steps, indices<TypeParam>({100'000})),
             {.q_norm = RmsNorm{}});
  normalise_and_rotate_in_a_kernel<TypeParam>(by_kernel, steps);
  EXPECT_THAT(values_of(by_kernel), near(values_of(by_call), 2e-6));
}

}  // namespace
}  // namespace ropewalk::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return RUN_ALL_TESTS();
}
