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

}  // namespace

detail::Output CallReader::scaled_output(const char* name) {
  return {fields_.array(name, Use::written), fields_.scale("the scale")};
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
  const detail::Array source = fields_.optional_array(name);
  detail::Flow flow{source,
                    {fields_.optional_array(source.is_given() ? out_name : name, Use::written),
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
  angles.adapters = {fields_.optional_array(steps_ < 0 ? "row_offsets" : "adapters"), steps_ < 0};
  options.pairing = flag("interleaved") ? Pairing::interleaved : Pairing::half_split;
  options.rotary_offset = fields_.integer("rotary_offset");
  options.inverse = flag("inverse");
  return angles.table.is_given() || angles.cos.is_given() || steps_ >= 0;
}

std::optional<RmsNorm> CallReader::norm(const char* name) {
  const bool is_enabled = flag(name);
  const RmsNorm norm{detail::Access::make<NormWeight>(fields_.optional_array(name)),
                     fields_.number("epsilon"), flag("unit_offset")};
  if (!is_enabled) return std::nullopt;
  return norm;
}

detail::CacheLayout CallReader::cache(detail::Type activations, Use use) {
  const detail::Output keys{fields_.array("the cache", use), fields_.scale("the cache's scale")};
  const std::int64_t key_layout = fields_.integer("the layout");
  const detail::Output values{fields_.optional_array("the value cache", use),
                              fields_.scale("the cache's scale")};
  const std::int64_t value_layout = fields_.integer("the layout");
  const std::int64_t latent_width = fields_.integer("latent_width");
  if (!fields_.is_a_call()) return {};
  if (key_layout == kMlaLayout) return detail::mla_cache_layout(keys, latent_width);
  if (key_layout == kDeepSeekLayout || key_layout == kDeepSeekPowerOfTwoLayout) {
    const auto key_type =
        activations == detail::Type::float32 ? detail::Type::bfloat16 : activations;
    return detail::deepseek_fp8_cache_layout(keys.array, key_type,
                                             key_layout == kDeepSeekPowerOfTwoLayout);
  }
  const auto key_pages = detail::page_layout(static_cast<detail::PageOrder>(key_layout), keys);
  if (value_layout == kNoValues) return {.keys = key_pages, .has_values = false};
  return {key_pages, detail::page_layout(static_cast<detail::PageOrder>(value_layout), values)};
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
