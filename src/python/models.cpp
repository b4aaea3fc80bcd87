#include "python/models.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "python/kept_rope.hpp"
#include "python/known_tables.hpp"
#include "python/turn.hpp"
#include "ropewalk/error.hpp"
#include "ropewalk/model_config.hpp"

namespace ropewalk::python {
namespace {

namespace nb = nanobind;

/// A Python object's share in a KeptRope.
struct RopeShare {
  std::shared_ptr<KeptRope> rope;
};

std::optional<Pairing> pairing_of(std::optional<bool> interleaved) {
  if (!interleaved) return std::nullopt;
  return *interleaved ? Pairing::interleaved : Pairing::half_split;
}

ConfigOptions config_options(std::optional<std::string> layer_type,
                             std::optional<std::int64_t> seq_len, std::optional<bool> interleaved,
                             std::optional<std::int64_t> layer, std::optional<std::string> like) {
  return {std::move(layer_type), seq_len, pairing_of(interleaved), layer, std::move(like)};
}

std::vector<int> axes_in(const AxisMap& map) {
  std::vector<int> axes(map.pairs());
  for (int pair = 0; pair < map.pairs(); ++pair) axes[pair] = map.axis_of(pair);
  return axes;
}

std::optional<std::vector<int>> axes_of(const RopeConfig& config) {
  if (!config.axis_map) return std::nullopt;
  return axes_in(*config.axis_map);
}

/// The package passes no radians only for a layer without RoPE.
RopeShare keep_rope(const std::vector<double>& radians, double magnitude,
                    const std::vector<double>& factors, std::optional<bool> interleaved,
                    std::optional<std::int64_t> head_size,
                    std::optional<std::int64_t> position_limit, bool is_axial) {
  return {KeptRope::make({radians, magnitude, !radians.empty(), pairing_of(interleaved), head_size,
                          position_limit, is_axial},
                         factors)};
}

struct TableOwner {
  std::shared_ptr<KeptRope> rope;
  std::unique_ptr<float[]> values;

  ~TableOwner() { forget_table(values.get()); }
};

auto make_table(const RopeShare& share, std::int64_t rows) {
  const auto recipe = share.rope->table_recipe(rows);
  const std::size_t shape[] = {static_cast<std::size_t>(recipe.bounds.back()),
                               static_cast<std::size_t>(recipe.rotary_dim)};
  // Uninitialised, so that its pages are first touched without the GIL.
  auto* values = new float[shape[0] * shape[1]];
  const nb::capsule owner(new TableOwner{share.rope, std::unique_ptr<float[]>(values)},
                          [](void* held) noexcept { delete static_cast<TableOwner*>(held); });
  const detail::Array table{
      values, detail::Type::float32, {}, 2, {recipe.bounds.back(), recipe.rotary_dim}};
  remember_table(table, *share.rope);
  {
    const Turn turn;
    const nb::gil_scoped_release release;
    detail::fill_table(table, recipe);
  }
  return nb::ndarray<nb::numpy, float>(values, 2, shape, owner);
}

/// A message may quote a path or part of a name, and neither need be UTF-8.
template <auto Read, class Source>
RopeConfig with_text_errors(const Source& source, const ConfigOptions& options) {
  try {
    return Read(source, options);
  } catch (const Error& error) {
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    throw Error(nb::cast<std::string>(message));
  }
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<RopeConfig>(module, "RopeConfig")
      .def_ro("head_size", &RopeConfig::head_size)
      .def_ro("max_positions", &RopeConfig::max_positions)
      .def_ro("query_heads", &RopeConfig::query_heads)
      .def_ro("kv_heads", &RopeConfig::kv_heads)
      .def_ro("layers", &RopeConfig::layers)
      .def_ro("softmax_factor", &RopeConfig::softmax_factor)
      .def_prop_ro("interleaved",
                   [](const RopeConfig& c) { return c.pairing == Pairing::interleaved; })
      .def_prop_ro("radians", [](const RopeConfig& c) { return c.frequencies.radians; })
      .def_prop_ro("magnitude", [](const RopeConfig& c) { return c.frequencies.magnitude; })
      .def_prop_ro("position_limit",
                   [](const RopeConfig& c) { return c.frequencies.position_limit; })
      .def_ro("is_axial", &RopeConfig::is_axial)
      .def_prop_ro("axes", [](const RopeConfig& c) { return c.axis_map ? c.axis_map->axes() : 1; })
      .def_prop_ro("axis_map", axes_of);
  nb::class_<ConfigOptions>(module, "ConfigOptions")
      .def(nb::new_(&config_options), nb::arg("layer_type").none(), nb::arg("seq_len").none(),
           nb::arg("interleaved").none(), nb::arg("layer").none(), nb::arg("like").none());
  module.def("read_config", with_text_errors<read_config, std::filesystem::path>);
  module.def("parse_config", with_text_errors<parse_config, std::string_view>);
  module.def("make_frequencies", [](std::int64_t rotary_dim, double base) {
    return make_frequencies(rotary_dim, base).radians;
  });
  module.def("make_grid_frequencies",
             [](const std::vector<int>& widths, double base, double scale) {
               const auto [frequencies, axis_map] = make_grid_frequencies(widths, base, scale);
               return std::pair(frequencies.radians, axes_in(axis_map));
             });
  nb::class_<RopeShare>(module, "KeptRope")
      .def(nb::new_(&keep_rope), nb::arg("radians"), nb::arg("magnitude"), nb::arg("factors"),
           nb::arg("interleaved").none(), nb::arg("head_size").none(),
           nb::arg("position_limit").none(), nb::arg("is_axial"))
      .def_prop_ro("number", [](const RopeShare& share) { return share.rope->number(); })
      .def("table", make_table);
  module.def("find_rope", [](std::int64_t number) {
    const RopeShare share{KeptRope::find(number)};
    return share.rope ? std::optional(share) : std::nullopt;
  });
  module.def("pin_rope", [](std::int64_t number) {
    if (const auto rope = KeptRope::find(number)) rope->pin();
  });
}

}  // namespace ropewalk::python
