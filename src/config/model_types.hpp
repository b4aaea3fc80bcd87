#pragma once

#include <optional>
#include <string_view>

#include "config/section.hpp"

// What a config.json leaves to its model_type is a JSON object of these facts:
//
//   pairing, clockwise   half_split or interleaved, and whether the frequencies are negated
//   defaults             values for the config's keys; a key outside the usual ones is read only if
//                        it is here, if only as null
//   spellings            the type's own names for some usual keys
//   heads                the defaults of the keys that count heads, if only as null
//   qk_norm              for the benchmarks: its `variants`, any `switch`, and whether that `is_on`
//   ignores              keys that speak of the rotation, but have no effect on it
//   rope                 the default `base` and `fraction`, the top-level keys that give them
//                        (`base_key`, `fraction_key`), and whether it `takes_rope_scaling`
//   rope_by_layer        one `rope` for each layer type, or for each `block_of_layer`
//   partial              whether the fraction can be other than 1
//   axes, sections       an arrangement of axes.cpp, and the default mrope_section
//   layers               the rule of layers.cpp that gives the default layer_types
//   other_layer_keys     keys that would change those in another way, with their defaults
//   rotating             the layer types that rotate, if some attention does not
//   switch               a key, and the value without which no layer rotates
//   text_key, text_type  where a wrapper keeps its text model, and that model's default type
//   unsupported          the type has no rotation that a RopeConfig can describe
//
// A few types have more, which tools/model_types/quirks.py lists.
namespace ropewalk::detail {

std::optional<Section> find_model_type(std::string_view name);

/// The facts for a type that is not in the table: every common spelling, but no pairing or base.
Section unlisted_model_type();

}  // namespace ropewalk::detail
