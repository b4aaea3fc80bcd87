// A paged cache in the format that a user names.
#pragma once

#include <map>
#include <ropewalk/ropewalk.hpp>
#include <stdexcept>
#include <string>

namespace example {

using Space = Kokkos::DefaultExecutionSpace::memory_space;

struct CacheShape {
  std::size_t pages, page_size, heads, head_size;
};

template <class Activation>
ropewalk::Pages<Space> make_pages(const std::string& name, const CacheShape& shape) {
  using namespace ropewalk;
  const auto allocate = [&]<class T>(T /*element*/, std::size_t count) {
    return Kokkos::View<T****, Kokkos::LayoutRight>("pages", shape.pages, shape.page_size,
                                                    shape.heads, count);
  };
  const std::string plain = std::is_same_v<Activation, float> ? "float32" : "bfloat16";
  if (name == plain) return nhd_pages(allocate(Activation(), shape.head_size));
  if (name == "float8_e4m3") return nhd_pages(allocate(float8_e4m3(), shape.head_size));

  static const std::map<std::string, GroupFormat> presets = {
      {"vllm_fp8", formats::vllm_fp8},
      {"vllm_int8", formats::vllm_int8},
      {"flashinfer_e4m3", formats::flashinfer_e4m3},
      {"flashinfer_e5m2", formats::flashinfer_e5m2},
      {"nvfp4", formats::nvfp4},
      {"nvfp4_swizzled", formats::nvfp4_swizzled},
      {"nvfp4_4over6", formats::nvfp4_4over6},
      {"mxfp4", formats::mxfp4},
      {"mxfp8", formats::mxfp8}};
  if (!presets.contains(name)) {
    std::string names = plain + ", float8_e4m3";
    for (const auto& preset : presets) names += ", " + preset.first;
    throw std::invalid_argument("the format is " + name + "; it needs to be one of " + names);
  }
  const GroupFormat& format = presets.at(name);
  const std::size_t bytes = shape.head_size / (format.element == ElementFormat::e2m1 ? 2 : 1);
  const std::size_t groups = format.group_width == 0 ? 1 : shape.head_size / format.group_width;
  const std::size_t scale_bytes = groups * (format.scale == ScaleFormat::float32 ? 4 : 1);
  return nhd_pages(
      quantised(allocate(std::uint8_t(), bytes), allocate(std::uint8_t(), scale_bytes), format));
}

/// For float or bfloat16 activations. It keeps its Views alive. Throws if there is no such format.
template <class Activation>
ropewalk::PagedCache<Space> make_cache(const std::string& format, const CacheShape& shape) {
  return ropewalk::paged_cache(make_pages<Activation>(format, shape),
                               make_pages<Activation>(format, shape));
}

}  // namespace example
