#pragma once

#include <cstdint>
#include <optional>

#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/array.hpp"
#include "ropewalk/detail/model_facts.hpp"
#include "ropewalk/formats.hpp"

// What the public types say about their Views, with the template parameters erased.
namespace ropewalk::detail {

/// The most channels in a head, if a call has a GroupFormat, a shift, or steps beyond a plain norm.
inline constexpr std::uint32_t kWidestExtendedHead = 4096;

/// The most channels that one Hadamard transform mixes.
inline constexpr std::uint32_t kWidestHadamard = 512;

inline constexpr std::int64_t kWorkspaceDoubles = 1 << 21;

enum class Backend { serial, openmp, threads, device, other };

/// Points at an execution space instance of the given backend.
struct Instance {
  Backend backend;
  const void* space;
};

/// Of fp8: an array or a number. With neither, it is 1.
struct Scale {
  Array array;
  std::optional<double> number;

  [[nodiscard]] bool is_given() const { return array.is_given() || number.has_value(); }
};

struct Output {
  Array array;
  Scale scale;
};

struct PositionSource {
  Array ids;  ///< With an axis map, its first axis counts the axes.
  std::optional<AxisMap> axis_map;
  Array cu_seqlens;  ///< In place of ids.
  Array starts;
  bool is_grid = false;  ///< The ids are coordinates.
  bool rest_is_padding = false;
};

struct AdapterSource {
  Array indices;
  bool are_row_offsets = false;
};

/// One of: a table; cos and sin by token; phase steps.
struct AngleSource {
  Array table;
  Array segment_bounds;  ///< Adapter j has the positions below bounds[j + 1] - bounds[j].
  Array cos;
  Array sin;
  Array steps;
  PositionSource positions;
  AdapterSource adapters;
  ModelFacts model;
};

/// Either slots, or a block table and lengths. With `indptr`, the table is all the page lists, and
/// a length is that of a last page.
struct SlotSource {
  Array slots{};
  Array block_table{};
  Array lengths{};
  Array cu_seqlens{};
  Array indptr{};
  bool rest_is_padding = false;
};

/// What quantised() is given. The scale of the scales is the global one.
struct Quantised {
  Array elements;
  Output scales;
  GroupFormat format;
};

/// The keys or the values of a cache, in any layout. With `group_scales`, the array is bytes.
struct PageLayout {
  Array array;  ///< [pages, page_size, heads, width / x, x]
  Scale scale;
  Array group_scales;  ///< [pages, page_size / y, y, heads, groups], chosen by the write.
  GroupFormat format{};
  std::int64_t hadamard = 0;  ///< The block of the transform that the stored values have had.
};

struct CacheLayout {
  PageLayout keys;
  PageLayout values{};
  bool has_values = true;
};

/// An output that chooses its scales. It is laid out as a cache in which each sequence is a page.
struct QuantisedOutput {
  PageLayout layout;
  Array factors;  ///< [pages, page_size, heads]. With `multiplier`, they multiply a stored scale.
  double multiplier = 1;
};

/// An operand that is read and then written, in place or elsewhere. Only v may lack a target.
struct InOut {
  Array source;
  Output target{};
  std::optional<QuantisedOutput> quantised{};  ///< `target` then has its elements.
};

}  // namespace ropewalk::detail
