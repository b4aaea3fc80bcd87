#include "python/call_reader.hpp"

#include "python/pytorch.hpp"
#include "python/refuse_type.hpp"

namespace ropewalk::python {
namespace {

// After the four of PageOrder.
constexpr std::int64_t kMlaLayout = 4;
constexpr std::int64_t kDeepSeekLayout = 5;
constexpr std::int64_t kDeepSeekPowerOfTwoLayout = 6;
constexpr std::int64_t kNoValues = 7;
constexpr std::int64_t kEntryLayout = 8;

/// The fields of a Python Pages, in their order.
struct GivenPages {
  GivenPages(Fields& fields, const detail::Array& array, Use use)
      : storage{array, fields.scale("the cache's scale")},
        layout(fields.integer("the layout")),
        scales(fields.optional_array("the scales", use)),
        format(fields.format()) {}

  [[nodiscard]] detail::PageLayout laid_out() const {
    const auto order = static_cast<detail::PageOrder>(layout);
    if (!format) return detail::page_layout(order, storage);
    return detail::page_layout(order, {storage.array, {scales, storage.scale}, format->groups});
  }

  detail::Output storage;
  std::int64_t layout;
  detail::Array scales;
  std::optional<EntryFormat> format;
};

}  // namespace

detail::Array CallReader::ordered(const char* name, const detail::Array& array) const {
  if (!array.is_given() || (order_ == Order::tokens && array.rank != 4)) return array;
  if (order_ == Order::tokens) {
    detail::refuse("ropewalk", name, " has rank 4; it needs rank 3: [tokens, heads, width], or ",
                   "the order of a batch: order='bshd' or order='bhsd'");
  }
  if (array.rank != 4) {
    detail::refuse("ropewalk", name, " has rank ", array.rank, "; with an order it needs rank 4");
  }
  return order_ == Order::bhsd ? detail::with_seq_before_heads(array) : array;
}

detail::Output CallReader::scaled_output(const char* name) {
  return {activations(name, Use::written), fields_.scale("the scale")};
}

detail::Flow CallReader::flow(const char* name, const char* out_name) {
  detail::Flow flow = flow_or_nothing(name, out_name);
  if (fields_.is_a_call() && !flow.source.is_given())
    refuse_type(name, " is None; it needs an array");
  return flow;
}

std::optional<detail::Flow> CallReader::optional_flow(const char* name, const char* out_name) {
  const detail::Flow flow = flow_or_nothing(name, out_name);
  if (!flow.source.is_given()) return std::nullopt;
  return flow;
}

detail::Flow CallReader::flow_or_nothing(const char* name, const char* out_name) {
  const detail::Array source = optional_activations(name);
  detail::Flow flow{source,
                    {optional_activations(source.is_given() ? out_name : name, Use::written),
                     fields_.scale("the scale")}};
  if (!flow.source.is_given()) flow.source = flow.target.array;
  if (!flow.target.array.is_given()) flow.target.array = flow.source;
  return flow;
}

bool CallReader::read_angles() {
  angles.table = fields_.optional_array("the table");
  angles.cos = fields_.optional_array("cos");
  angles.sin = fields_.optional_array("sin");
  steps_ = fields_.integer("the phase steps");
  angles.positions.ids = fields_.optional_array("positions");
  angles.positions.cu_seqlens = fields_.optional_array("cu_seqlens");
  angles.positions.starts = fields_.optional_array("starts");
  angles.positions.axis_map = fields_.axis_map();
  angles.positions.is_grid = flag("is_grid");
  angles.adapters = {fields_.optional_array(steps_ < 0 ? "row_offsets" : "adapters"), steps_ < 0};
  options.pairing = flag("interleaved") ? Pairing::interleaved : Pairing::half_split;
  options.rotary_offset = fields_.integer("rotary_offset");
  options.inverse = flag("inverse");
  return angles.table.is_given() || angles.cos.is_given() || steps_ >= 0;
}

std::optional<RmsNorm> CallReader::norm(const char* name) {
  const std::int64_t flags = fields_.integer(name);
  const auto has = [&](int bit) { return (flags >> bit & 1) != 0; };
  const RmsNorm norm{.weight = detail::Access::make<NormWeight>(fields_.optional_array(name)),
                     .epsilon = fields_.number("epsilon"),
                     .unit_offset = has(1),
                     .subtract_mean = has(2),
                     .bias = detail::Access::make<NormWeight>(fields_.optional_array("the bias")),
                     .across_heads = has(3),
                     .after_rotation = has(4)};
  if (!has(0)) return std::nullopt;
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
  const bool is_enabled = flag("position_scale");
  const PositionScale scale{fields_.number("beta"), fields_.integer("interval"),
                            fields_.integer("offset")};
  if (!is_enabled) return std::nullopt;
  return scale;
}

detail::CacheLayout CallReader::cache(detail::Type activations, Use use) {
  const GivenPages keys(fields_, fields_.array("the cache", use), use);
  const GivenPages values(fields_, fields_.optional_array("the value cache", use), use);
  const std::int64_t latent_width = fields_.integer("latent_width");
  if (!fields_.is_a_call()) return {};
  if (keys.layout == kMlaLayout) return detail::mla_cache_layout(keys.storage, latent_width);
  if (keys.layout == kEntryLayout) {
    return detail::entry_cache_layout(keys.storage.array, keys.format.value());
  }
  if (keys.layout == kDeepSeekLayout || keys.layout == kDeepSeekPowerOfTwoLayout) {
    const auto key_type =
        activations == detail::Type::float32 ? detail::Type::bfloat16 : activations;
    return detail::deepseek_fp8_cache_layout(keys.storage.array, key_type,
                                             keys.layout == kDeepSeekPowerOfTwoLayout);
  }
  if (values.layout == kNoValues) return {.keys = keys.laid_out(), .has_values = false};
  return {keys.laid_out(), values.laid_out()};
}

detail::SlotSource CallReader::slots() {
  const detail::Array indptr = fields_.optional_array("indptr");
  const bool are_lists = indptr.is_given();
  return {fields_.optional_array("slots"),
          fields_.optional_array(are_lists ? "indices" : "the block table"),
          fields_.optional_array(are_lists ? "last_page_len" : "lengths"),
          fields_.optional_array("cu_seqlens"), indptr};
}

void CallReader::require_v(const detail::Array& v, const detail::CacheLayout& cache) const {
  if (fields_.is_a_call() && cache.has_values && !v.is_given())
    refuse_type("v is None; it needs an array, unless the cache holds keys alone");
}

void CallReader::run_blocking(const char* operation, const Launch& launch) {
  fields_.require_end();
  place_.gpu = fields_.gpu();
  if (place_.is_gpu()) {
    if (pytorch::is_capturing())
      detail::refuse(operation, "it waits for the GPU, so it cannot be captured");
    place_.stream = pytorch::current_stream(place_.gpu);
  }
  const nanobind::gil_scoped_release release;
  python::run(place_, launch);
}

void CallReader::run_erased(const Launch& launch) {
  options.overlap = fields_.overlap();
  if (!fields_.is_a_call()) return;
  fields_.require_end();
  place_.gpu = fields_.gpu();
  if (place_.is_gpu()) {
    place_.stream = pytorch::current_stream(place_.gpu);
    python::run(place_, launch);
  } else {
    const nanobind::gil_scoped_release release;
    python::run(place_, launch);
  }
  fields_.report_writes();
}

}  // namespace ropewalk::python
