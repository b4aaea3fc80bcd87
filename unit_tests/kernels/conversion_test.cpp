#include <bit>
#include <cfloat>
#include <cmath>

#include "support/numbers.hpp"
#include "support/views.hpp"

namespace ropewalk::test {
namespace {

static_assert(sizeof(float16) == 2 && sizeof(bfloat16) == 2 && !std::is_same_v<float16, bfloat16>);

// An application's own function must not clash with an internal one of the same name.
template <class To, class From>
To bit_cast(const From& from);
static_assert(sizeof(bit_cast<std::uint16_t>(bfloat16{})) == 2);

template <class T>
std::uint64_t bits_of(T value) {
  return std::bit_cast<std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>>(value);
}

template <class T>
std::vector<T> every_value() {
  std::vector<T> values(std::size_t{1} << (8 * sizeof(T)));
  for (std::size_t bits = 0; bits < values.size(); ++bits) {
    values[bits] =
        std::bit_cast<T>(std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>(bits));
  }
  return values;
}

/// Each value of a format, the tie above it, and the floats on either side of that tie.
std::vector<float> values_and_ties(Kind kind) {
  std::vector<float> values;
  for (std::uint64_t bits = 0; bits >> (8 * size_of(kind)) == 0; ++bits) {
    const double value = decode(kind, bits);
    const double gap = std::isfinite(value) ? rounding_error(kind, std::abs(value)) : 0;
    const auto tie = static_cast<float>(value + std::copysign(gap, value));
    values.insert(values.end(), {static_cast<float>(value), tie, std::nextafter(tie, 0.0F),
                                 std::nextafter(tie, 2 * tie)});
  }
  return values;
}

/// Any NaN is as good as another.
template <class T>
void expect_rounded(Kind kind, const std::vector<T>& found, const std::vector<float>& exact) {
  ASSERT_EQ(found.size(), exact.size());
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (std::isnan(exact[i]) && std::isnan(decode(kind, bits_of(found[i])))) continue;
    ASSERT_EQ(bits_of(found[i]), encode(kind, exact[i])) << name_of(kind) << " of " << exact[i];
  }
}

template <class T>
void expect_exact_scalar(Kind kind) {
  const std::vector<float> inputs = values_and_ties(kind);
  expect_rounded(kind, std::vector<T>(inputs.begin(), inputs.end()), inputs);
  for (const T value : every_value<T>()) {
    ASSERT_THAT(static_cast<float>(value),
                testing::NanSensitiveFloatEq(static_cast<float>(decode(kind, bits_of(value)))));
  }
}

TEST(Scalars, ConvertEveryValueAndTie) {
  expect_exact_scalar<float16>(Kind::float16);
  expect_exact_scalar<bfloat16>(Kind::bfloat16);
  expect_exact_scalar<float8_e4m3>(Kind::e4m3);
  expect_exact_scalar<float8_e5m2>(Kind::e5m2);
  expect_exact_scalar<float8_e4m3fnuz>(Kind::e4m3fnuz);
  expect_exact_scalar<float8_e5m2fnuz>(Kind::e5m2fnuz);
}

TEST(Scalars, FnuzHasOneZeroOneNanAndNoInfinity) {
  EXPECT_EQ(bits_of(float8_e4m3fnuz(1.0F)), 0x40U);
  EXPECT_EQ(bits_of(float8_e4m3fnuz(-1e-9F)), 0x00U);
  EXPECT_EQ(bits_of(float8_e4m3fnuz(NAN)), 0x80U);
  EXPECT_EQ(static_cast<float>(float8_e4m3fnuz(INFINITY)), 240);
  EXPECT_EQ(bits_of(float8_e5m2fnuz(-57344.0F)), 0xffU);
  EXPECT_EQ(bits_of(float8_e5m2fnuz(0x1p-17F)), 0x01U);
}

TEST(Scalars, RoundADoubleOnce) {
  EXPECT_EQ(static_cast<float>(float16(1 + 0x1p-11 + 0x1p-40)), 1 + 0x1p-10F);
  EXPECT_EQ(static_cast<float>(float16(1e300)), INFINITY);
}

/// Turning (x, 0) by a "cosine" c and a sine of 0 gives x * c, rounded by the kernel.
template <class Exec, class T>
std::vector<T> products(const std::vector<T>& x, const std::vector<float>& c, std::size_t pairs) {
  const std::size_t tokens = x.size() / pairs;
  std::vector<T> rows(2 * x.size(), T(0.0F));
  for (std::size_t i = 0; i < x.size(); ++i) rows[i / pairs * pairs + i] = x[i];
  const auto q = filled<T***, Exec>(rows, tokens, 1, 2 * pairs);
  apply_rope(Exec(), q,
             token_angles(filled<float**, Exec>(c, tokens, pairs),
                          filled<float**, Exec>({0}, tokens, pairs)));
  rows = elements_of(q);
  std::vector<T> result(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) result[i] = rows[i / pairs * pairs + i];
  return result;
}

template <class Exec, class T>
void expect_exact_kernels(Kind kind) {
  const std::vector<float> inputs = values_and_ties(kind);
  const std::vector<T> all = every_value<T>();
  for (const std::size_t pairs : {1, 4, 8, 32}) {
    expect_rounded(kind, products<Exec>(std::vector<T>(inputs.size(), T(1.0F)), inputs, pairs),
                   inputs);
    expect_rounded(kind, products<Exec>(all, {1.0F}, pairs), {all.begin(), all.end()});
  }
}

template <class Exec, class Fp8, class T>
std::vector<Fp8> quantised(const std::vector<T>& values, float scale) {
  const std::size_t width = values.size() % 32 == 0 ? 32 : 1;
  const std::size_t tokens = values.size() / width;
  const Dense<Fp8***, Exec> bytes("bytes", tokens, 1, width);
  concat_mla_q(Exec(), scaled(bytes, filled<float*, Exec, float>({scale}, 1)),
               filled<T***, Exec>(values, tokens, 1, width),
               Dense<T***, Exec>("none", tokens, 1, 0));
  return elements_of(bytes);
}

template <class Exec, class T>
void expect_ieee_quotients(const std::vector<T>& values) {
  for (const float scale : {1.0F, 0.3F, 3.0F, 0.0117F, 1 - 0x1p-24F, -7.0F, 1e-30F, 1e30F, 1e-42F,
                            FLT_MAX, 0.0F, -0.0F, INFINITY, NAN}) {
    SCOPED_TRACE(scale);
    if (kIsHost<Exec> && !(std::isfinite(scale) && scale != 0)) {
      EXPECT_THROW((quantised<Exec, float8_e4m3>(values, scale)), Error);
      continue;
    }
    std::vector<float> quotients(values.begin(), values.end());
    for (float& quotient : quotients) quotient /= scale == 0 ? NAN : scale;
    expect_rounded(Kind::e4m3, quantised<Exec, float8_e4m3>(values, scale), quotients);
    expect_rounded(Kind::e5m2, quantised<Exec, float8_e5m2>(values, scale), quotients);
    expect_rounded(Kind::e4m3fnuz, quantised<Exec, float8_e4m3fnuz>(values, scale), quotients);
    expect_rounded(Kind::e5m2fnuz, quantised<Exec, float8_e5m2fnuz>(values, scale), quotients);
  }
}

ROPEWALK_SPACE_SUITE(Conversions);

TYPED_TEST(Conversions, KernelsConvertEvery16BitValueAndTie) {
  expect_exact_kernels<TypeParam, float16>(Kind::float16);
  expect_exact_kernels<TypeParam, bfloat16>(Kind::bfloat16);
}

TYPED_TEST(Conversions, Fp8OfEvery16BitValueWithAnyScale) {
  expect_ieee_quotients<TypeParam>(every_value<float16>());
  expect_ieee_quotients<TypeParam>(every_value<bfloat16>());
}

TYPED_TEST(Conversions, Fp8OfQuotientsNextToATie) {
  std::vector<float> values;
  for (const float scale : {0.3F, 3.0F, 0.0117F, 1 - 0x1p-24F, -7.0F, 1e-30F, 1e30F}) {
    for (const Kind kind : kFp8Kinds) {
      for (const float tie : values_and_ties(kind)) values.push_back(tie * scale);
    }
  }
  expect_ieee_quotients<TypeParam>(values);
}

TYPED_TEST(Conversions, Fp8SaturatesAndKeepsNan) {
  const auto bytes = quantised<TypeParam, float8_e4m3, float>({448, 465, -1000, NAN}, 1);
  EXPECT_THAT(
      (std::vector{bits_of(bytes[0]), bits_of(bytes[1]), bits_of(bytes[2]), bits_of(bytes[3])}),
      testing::ElementsAre(0x7e, 0x7e, 0xfe, 0x7f));
  EXPECT_EQ(bits_of(quantised<TypeParam, float8_e4m3, float>({3}, 2)[0]), 0x3cU);
}

}  // namespace
}  // namespace ropewalk::test
