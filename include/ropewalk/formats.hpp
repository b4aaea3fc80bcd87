#pragma once

#include <cstdint>

// Quantised caches in which each write chooses its own scales. docs/formats.md has their bytes.
namespace ropewalk {

enum class ElementFormat : std::uint8_t {
  e4m3,
  e5m2,
  e4m3fnuz,
  e5m2fnuz,
  int8,
  e2m1,  ///< Four bits. Channel 2j is the low half of byte j.
};

enum class ScaleFormat : std::uint8_t {
  float32,
  e4m3,
  e8m0,  ///< A power of two, as its exponent plus 127.
};

/// Each group of neighbouring channels has a scale, which takes the group's largest magnitude to
/// the element's. A value is its element times that scale.
struct GroupFormat {
  ElementFormat element = ElementFormat::e4m3;
  std::int64_t group_width = 0;  ///< 0 makes each head one group.
  ScaleFormat scale = ScaleFormat::float32;
  float least_scale = 0;
  bool power_of_two = false;           ///< Round the scale up to one. An e8m0 scale always is.
  bool by_reciprocal = false;          ///< Multiply by 1 / scale, where the default is to divide.
  bool ties_away = false;              ///< From zero, and not to even. For int8 and e2m1.
  bool swizzled = false;               ///< The scales of every four slots are interleaved.
  std::int64_t bfloat16_channels = 0;  ///< The last ones of a head, which are not quantised.
  bool four_over_six = false;  ///< Take the largest magnitude to 4 where that errs less. For e2m1.
};

/// An entry of a cache that has one head of keys and no values: its elements, and its scales.
struct EntryFormat {
  GroupFormat groups;
  std::int64_t width = 0;
  bool scales_apart = false;  ///< A page has all its entries' elements, and then all their scales.
};

namespace formats {

inline constexpr GroupFormat vllm_fp8{.least_scale = 1e-6F, .by_reciprocal = true};
inline constexpr GroupFormat vllm_int8{
    .element = ElementFormat::int8, .least_scale = 1e-6F, .by_reciprocal = true, .ties_away = true};
inline constexpr GroupFormat flashinfer_e4m3{.least_scale = 1e-12F};
inline constexpr GroupFormat flashinfer_e5m2{.element = ElementFormat::e5m2, .least_scale = 1e-12F};

inline constexpr GroupFormat nvfp4{.element = ElementFormat::e2m1,
                                   .group_width = 16,
                                   .scale = ScaleFormat::e4m3,
                                   .by_reciprocal = true};
inline constexpr GroupFormat nvfp4_swizzled{.element = ElementFormat::e2m1,
                                            .group_width = 16,
                                            .scale = ScaleFormat::e4m3,
                                            .by_reciprocal = true,
                                            .swizzled = true};
inline constexpr GroupFormat nvfp4_4over6{.element = ElementFormat::e2m1,
                                          .group_width = 16,
                                          .scale = ScaleFormat::e4m3,
                                          .by_reciprocal = true,
                                          .four_over_six = true};
inline constexpr GroupFormat mxfp4{
    .element = ElementFormat::e2m1, .group_width = 32, .scale = ScaleFormat::e8m0};
inline constexpr GroupFormat mxfp8{
    .group_width = 32, .scale = ScaleFormat::e8m0, .least_scale = 1e-30F / 448};

inline constexpr EntryFormat deepseek_v32_no_rope{
    {.group_width = 128, .least_scale = 1e-4F, .power_of_two = true}, 512};
inline constexpr EntryFormat deepseek_v4{{.group_width = 64,
                                          .scale = ScaleFormat::e8m0,
                                          .least_scale = 1e-4F / 448,
                                          .bfloat16_channels = 64},
                                         512,
                                         true};
inline constexpr EntryFormat deepseek_v41_fp8{
    {.group_width = 32, .scale = ScaleFormat::e8m0, .least_scale = 1e-4F / 448}, 512};
inline constexpr EntryFormat deepseek_v41_fp4{{.element = ElementFormat::e2m1,
                                               .group_width = 16,
                                               .scale = ScaleFormat::e4m3,
                                               .least_scale = 0x1p-9F},
                                              512};
inline constexpr EntryFormat deepseek_indexer{
    {.least_scale = 1e-4F / 448, .power_of_two = true}, 128, true};
inline constexpr EntryFormat deepseek_indexer_fp4{mxfp4, 128, true};

}  // namespace formats
}  // namespace ropewalk
