#include "python/call_reader.hpp"

#include <algorithm>
#include <utility>

#include "plan/types.hpp"
#include "python/known_tables.hpp"
#include "python/refuse_type.hpp"

namespace ropewalk::python {
namespace {

struct GivenPages {
  GivenPages(Fields& fields, const detail::Array& array, Use use)
      : storage{array, fields.scale("the cache's scale")},
        layout(
            fields.word("the layout",
                        {"nhd", "hnd", "", "x_packed", "transposed", "mla", "deepseek", "entries"},
                        "one that ropewalk has")),
        scales(fields.optional_array("the scales", use)),
        format(fields.format()) {}

  [[nodiscard]] detail::PageLayout laid_out() const {
    using enum detail::PageOrder;
    const auto order = layout == "nhd"        ? nhd
                       : layout == "hnd"      ? hnd
                       : layout == "x_packed" ? x_packed
                                              : transposed;
    if (!format) return detail::page_layout(order, storage);
    return detail::page_layout(order, {storage.array, {scales, storage.scale}, format->groups});
  }

  detail::Output storage;
  std::string_view layout;
  detail::Array scales;
  std::optional<EntryFormat> format;
};

/// What the caches of MLA have beside their pages.
struct GivenLatents {
  explicit GivenLatents(Fields& fields) : width(fields.integer("latent_width")) {
    const auto flags = fields.flags("float16_keys|power_of_two_scales");
    key_type = flags[0] ? detail::Type::float16 : detail::Type::bfloat16;
    power_of_two_scales = flags[1];
  }

  std::int64_t width;
  detail::Type key_type;
  bool power_of_two_scales;
};

/// Of a cache's Hadamard transforms.
struct GivenBlocks {
  explicit GivenBlocks(Fields& fields)
      : of_keys(fields.integer("key_block")), of_values(fields.integer("value_block")) {}

  std::int64_t of_keys;
  std::int64_t of_values;
};

detail::CacheLayout layout_of(const GivenPages& keys, const GivenPages& values,
                              const GivenLatents& latents, detail::Type own_keys) {
  const auto [latent_width, key_type, power_of_two_scales] = latents;
  if (keys.layout == "mla") return detail::mla_cache_layout(keys.storage, latent_width);
  if (keys.layout == "entries")
    return detail::entry_cache_layout(keys.storage.array, keys.format.value());
  if (keys.layout == "deepseek") {
    if (detail::is_half(own_keys) && own_keys != key_type) {
      detail::refuse("ropewalk", "the call's keys are ", name_of(own_keys),
                     ", but the cache's are ", name_of(key_type),
                     "; it needs deepseek_fp8_cache(entries, key_dtype='", name_of(own_keys),
                     "'), if its bytes hold that");
    }
    return detail::deepseek_fp8_cache_layout(keys.storage.array, key_type, power_of_two_scales);
  }
  if (values.layout.empty()) return {.keys = keys.laid_out(), .has_values = false};
  return {keys.laid_out(), values.laid_out()};
}

/// Reads the angles' fields up to their positions, and keeps those that `angles` has no place for.
struct GivenRotation {
  GivenRotation(Fields& fields, detail::AngleSource& angles, RopeOptions& options) {
    angles.table = fields.optional_array("the table");
    angles.cos = fields.optional_array("cos");
    angles.sin = fields.optional_array("sin");
    rope = fields.optional_integer("the Rope");
    by_engines_rules = fields.flag("by_engines_rules");
    const bool are_offsets = fields.is_a_call() && !rope;
    angles.adapters = {fields.optional_array(are_offsets ? "row_offsets" : "adapters"),
                       are_offsets};
    const auto pairing = fields.word("pairing", {"half_split", "", "interleaved"}, "a pairing");
    if (!pairing.empty())
      options.pairing = pairing == "half_split" ? Pairing::half_split : Pairing::interleaved;
    options.rotary_offset = fields.integer("rotary_offset");
    options.inverse = fields.flag("inverse");
  }

  std::optional<std::int64_t> rope;
  bool by_engines_rules;
};

void read_positions(Fields& fields, detail::PositionSource& positions) {
  positions.ids = fields.optional_array("positions");
  positions.cu_seqlens = fields.optional_array("cu_seqlens");
  positions.starts = fields.optional_array("starts");
  positions.axis_map = fields.axis_map();
  positions.is_grid = fields.flag("is_grid");
  positions.rest_is_padding = fields.flag("is_padded");
}

}  // namespace

std::string_view name_of(Overlap overlap) {
  if (overlap == Overlap::off) return "off";
  return overlap == Overlap::on ? "on" : "early_loads";
}

std::map<std::string, Parameters> CallReader::groups() {
  Parameters parameters;
  Fields fields(parameters);
  CallReader call(fields);
  std::map<std::string, Parameters> groups;
  const auto add = [&](const char* name, const auto& read) {
    read();
    groups[name] = std::exchange(parameters, {});
  };
  add("rotation", [&] { return GivenRotation(fields, call.angles, call.options); });
  add("positions", [&] { read_positions(fields, call.angles.positions); });
  add("norm", [&] { call.norm("the weight"); });
  add("norm_gradients", [&] { call.norm_gradients(); });
  add("position_scale", [&] { call.position_scale(); });
  add("pages", [&] { return GivenPages(fields, fields.array("the storage"), Use::read); });
  add("latents", [&] { return GivenLatents(fields); });
  add("blocks", [&] { return GivenBlocks(fields); });
  add("quantised", [&] {
    detail::InOut unused;
    call.read_quantised(unused);
  });
  add("slots", [&] { call.slots(); });
  return groups;
}

detail::Array CallReader::ordered(const char* name, const detail::Array& array) const {
  if (!array.is_given() || (order_.empty() && array.rank != 4)) return array;
  if (order_.empty()) {
    detail::refuse("ropewalk", name, " has rank 4; it needs rank 3: [tokens, heads, width], or ",
                   "the order of a batch: order='bshd' or order='bhsd'");
  }
  if (array.rank != 4) {
    detail::refuse("ropewalk", name, " has rank ", array.rank, "; with an order it needs rank 4");
  }
  return order_ == "bhsd" ? detail::with_seq_before_heads(array) : array;
}

detail::Output CallReader::scaled_output(const char* name) {
  return {activations(name, Use::written), fields_.scale("the scale")};
}

detail::InOut CallReader::in_out(const char* name, const char* out_name) {
  detail::InOut in_out = flow_or_nothing(name, out_name);
  if (fields_.is_a_call() && !in_out.source.is_given())
    refuse_type(name, " is None; it needs an array");
  return in_out;
}

std::optional<detail::InOut> CallReader::optional_in_out(const char* name, const char* out_name) {
  detail::InOut in_out = flow_or_nothing(name, out_name);
  read_quantised(in_out);
  if (!in_out.source.is_given()) return std::nullopt;
  return in_out;
}

detail::InOut CallReader::quantised_in_out(const char* name, const char* out_name) {
  detail::InOut both = in_out(name, out_name);
  read_quantised(both);
  return both;
}

detail::InOut CallReader::values(const char* name, const char* out_name) {
  detail::InOut both{optional_activations(name),
                     {optional_activations(out_name, Use::written), {}}};
  if (both.target.array.is_given() && !both.source.is_given())
    refuse_type(out_name, " is given, but ", name, " is None");
  return both;
}

void CallReader::read_quantised(detail::InOut& in_out) {
  const detail::Array scales = optional_activations("the scales", Use::written);
  const auto format = fields_.format();
  const detail::Array factors = optional_activations("the factors");
  const double multiplier = fields_.number("multiplier");
  if (!format) return;
  in_out.quantised = detail::output_layout(
      {in_out.target.array, {scales, in_out.target.scale}, format->groups}, factors, multiplier);
}

detail::InOut CallReader::flow_or_nothing(const char* name, const char* out_name) {
  const detail::Array source = optional_activations(name);
  detail::InOut in_out{source,
                       {optional_activations(source.is_given() ? out_name : name, Use::written),
                        fields_.scale("the scale")}};
  if (!in_out.source.is_given()) in_out.source = in_out.target.array;
  if (!in_out.target.array.is_given()) in_out.target.array = in_out.source;
  return in_out;
}

bool CallReader::read_angles() {
  const auto [rope, by_engines_rules] = GivenRotation(fields_, angles, options);
  read_positions(fields_, angles.positions);
  if (rope) {
    use_rope(*rope);
  } else if (angles.table.is_given() && !by_engines_rules) {
    use_origin_of_table();
  }
  return angles.table.is_given() || angles.cos.is_given() || rope.has_value();
}

void CallReader::use_rope(std::int64_t number) {
  rope_ = KeptRope::find(number);
  if (!rope_) {
    detail::refuse(
        "ropewalk",
        "these angles are from another process, or their Rope is gone; make it in this one");
  }
  angles.model = rope_->model();
  if (!angles.table.is_given()) {
    steps_ = &rope_->steps();
    if (!rope_->bounds_of_steps().on_host.empty()) bounds_ = &rope_->bounds_of_steps();
    return;
  }
  if (angles.table.rank == 2 && angles.table.extent[1] != rope_->rotary_dim()) {
    detail::refuse("ropewalk", "the table has ", angles.table.extent[1],
                   " columns; this Rope's has ", rope_->rotary_dim());
  }
  if (const auto maker = origin_of_memory(angles.table).rope; maker && maker != rope_)
    detail::refuse("ropewalk", "the table is another Rope's; it needs to be this one's");
  std::int64_t& rows = angles.table.extent[0];
  if (rope_->factors().size() > 1 || angles.adapters.indices.is_given()) {
    bounds_ = &rope_->bounds_in_table(rows);
  } else {
    rows = std::min(rows, angles.model.position_limit);
  }
}

void CallReader::use_origin_of_table() {
  const TableOrigin origin = origin_of(angles.table, options.pairing);
  const bool has_offsets = angles.adapters.indices.is_given();
  constexpr const char* remedy = "rope.angles(positions, table=table)";
  if (origin.may_be_interleaved && !options.pairing) {
    detail::refuse("ropewalk", "an interleaved Rope made this table or one of its shape, and ",
                   "an array does not know its pairing; it needs pairing=, or ", remedy);
  }
  if (origin.has_unknown_bounds && has_offsets) {
    detail::refuse("ropewalk", "Ropes with different adapters made tables of this shape; it needs ",
                   remedy);
  }
  rope_ = origin.rope;
  if (!rope_) return;
  angles.model = rope_->model();
  std::int64_t& rows = angles.table.extent[0];
  const bool is_stacked = rope_->factors().size() > 1;
  if (!origin.is_whole) {
    if (is_stacked && has_offsets)
      detail::refuse("ropewalk", "with row_offsets, the table needs to be all of rope.table(rows)");
  } else if (has_offsets) {
    bounds_ = &rope_->bounds_in_table(rows);
  } else if (is_stacked) {
    rows = static_cast<std::int64_t>(rope_->bounds_in_table(rows).on_host[1]);
  }
}

void CallReader::use_words_of_rope() {
  if (steps_ != nullptr) angles.steps = use_words(*steps_, std::ssize(rope_->factors()), place_);
  if (bounds_ != nullptr)
    angles.segment_bounds = use_words(*bounds_, std::ssize(bounds_->on_host), place_);
}

std::optional<RmsNorm> CallReader::norm(const char* name) {
  const auto has = fields_.flags("is_given|unit_offset|subtract_mean|across_heads|after_rotation");
  const RmsNorm norm{.weight = detail::Access::make<NormWeight>(fields_.optional_array(name)),
                     .epsilon = fields_.number("epsilon"),
                     .unit_offset = has[1],
                     .subtract_mean = has[2],
                     .bias = detail::Access::make<NormWeight>(fields_.optional_array("the bias")),
                     .across_heads = has[3],
                     .after_rotation = has[4],
                     .sums = detail::Access::make<NormSums>(fields_.optional_array("the sums")),
                     .total_width = fields_.integer("total_width")};
  if (!has[0]) return std::nullopt;
  return norm;
}

NormGradients CallReader::norm_gradients() {
  NormGradients gradients;
  detail::Access::description(gradients.input) = optional_activations("the input");
  detail::Access::description(gradients.weight) =
      optional_array("the weight gradient", Use::written);
  detail::Access::description(gradients.bias) = optional_array("the bias gradient", Use::written);
  return gradients;
}

std::optional<PositionScale> CallReader::position_scale() {
  const bool is_enabled = flag("is_given");
  const PositionScale scale{fields_.number("beta"), fields_.integer("interval"),
                            fields_.integer("offset")};
  if (!is_enabled) return std::nullopt;
  return scale;
}

detail::CacheLayout CallReader::cache(detail::Type own_keys, Use use) {
  const GivenPages keys(fields_, fields_.array("the cache", use), use);
  const GivenPages values(fields_, fields_.optional_array("the value cache", use), use);
  const GivenLatents latents(fields_);
  const GivenBlocks blocks(fields_);
  if (!fields_.is_a_call()) return {};
  const detail::CacheLayout layout = layout_of(keys, values, latents, own_keys);
  if ((blocks.of_keys | blocks.of_values) == 0) return layout;
  return detail::with_hadamard(layout, blocks.of_keys, blocks.of_values);
}

detail::SlotSource CallReader::slots() {
  const detail::Array indptr = fields_.optional_array("indptr");
  const bool are_lists = indptr.is_given();
  return {fields_.optional_array("slots"),
          fields_.optional_array(are_lists ? "indices" : "the block table"),
          fields_.optional_array(are_lists ? "last_page_len" : "lengths"),
          fields_.optional_array("cu_seqlens"),
          indptr,
          flag("is_padded")};
}

void CallReader::require_v(const detail::Array& v, const detail::CacheLayout& cache) const {
  if (fields_.is_a_call() && cache.has_values && !v.is_given())
    refuse_type("v is None; it needs an array, unless the cache holds keys alone");
}

void CallReader::run_blocking(const char* operation, const Launch& launch) {
  fields_.require_end();
  place_ = fields_.place();
  const nanobind::gil_scoped_release release;
  python::run_blocking(operation, place_, launch);
}

void CallReader::run_erased(const Launch& launch) {
  const auto overlap =
      fields_.word("overlap", {"on", "off", "early_loads"}, "'off', 'on' or 'early_loads'");
  for (const Overlap choice : {Overlap::off, Overlap::on, Overlap::early_loads})
    if (overlap == name_of(choice)) options.overlap = choice;
  if (!fields_.is_a_call()) return;
  fields_.require_end();
  place_ = fields_.place();
  if (place_.is_gpu() && !place_.has_unknown_stream) {
    python::run(place_, launch);
  } else {
    const nanobind::gil_scoped_release release;
    python::run(place_, launch);
  }
  fields_.report_writes();
}

}  // namespace ropewalk::python
