#include "python/call_reader.hpp"

#include <nanobind/stl/vector.h>

#include <string>
#include <vector>

#include "plan/refuse.hpp"
#include "python/arrays.hpp"

namespace ropewalk::python {

namespace nb = nanobind;

namespace {

// After the four of PageOrder.
constexpr std::int64_t kMlaLayout = 4;
constexpr std::int64_t kDeepSeekLayout = 5;

std::string name_of_device(int gpu) { return gpu < 0 ? "cpu" : "cuda:" + std::to_string(gpu); }

template <class T>
T cast_or_refuse(nb::handle object, const char* name, const char* needed) {
  T value{};
  if (nb::try_cast(object, value)) return value;
  throw nb::type_error(detail::text("ropewalk: ", name, " is ", nb::repr(object).c_str(),
                                    "; it needs to be ", needed)
                           .c_str());
}

}  // namespace

nb::handle CallReader::next() {
  if (next_ == arguments_.size())
    throw nb::type_error("ropewalk: an argument is not of the kind that its place needs");
  return arguments_[next_++];
}

std::int64_t CallReader::integer(const char* name) {
  return cast_or_refuse<std::int64_t>(next(), name, "an integer");
}

detail::Array CallReader::optional(const char* name, bool is_written) {
  const nb::handle object = next();
  if (object.is_none()) return {};
  const auto [array, gpu] = describe(name, object, is_written);
  if (first_name_ == nullptr) {
    first_name_ = name;
    place_.gpu = gpu;
  } else if (gpu != place_.gpu) {
    detail::refuse("ropewalk", name, " is on ", name_of_device(gpu), "; it needs to be on ",
                   name_of_device(place_.gpu), " like ", first_name_);
  }
  return array;
}

detail::Array CallReader::required(const char* name, bool is_written) {
  const detail::Array array = optional(name, is_written);
  if (!array.is_given())
    throw nb::type_error(detail::text("ropewalk: ", name, " is None; it needs an array").c_str());
  return array;
}

detail::Output CallReader::scaled_output(const char* name) {
  return {output(name), optional("the scale")};
}

std::optional<detail::Flow> CallReader::flow(const char* name, bool is_required) {
  const detail::Array target = is_required ? output(name) : optional(name, true);
  const detail::Array source = optional(name);
  const detail::Array scale = optional("the scale");
  if (!target.is_given()) return std::nullopt;
  return detail::Flow{source.is_given() ? source : target, {target, scale}};
}

bool CallReader::read_angles() {
  angles.table = optional("the table");
  angles.cos = optional("cos");
  angles.sin = optional("sin");
  steps_ = integer("the phase steps");
  angles.positions.ids = optional("positions");
  angles.positions.cu_seqlens = optional("cu_seqlens");
  angles.positions.starts = optional("starts");
  if (const nb::handle axes = next(); !axes.is_none()) {
    angles.positions.axis_map =
        AxisMap(cast_or_refuse<std::vector<int>>(axes, "axis_map", "a sequence of integers"));
  }
  angles.adapters = {optional(steps_ < 0 ? "row_offsets" : "adapters"), steps_ < 0};
  options.pairing = flag() ? Pairing::interleaved : Pairing::half_split;
  options.rotary_offset = integer("rotary_offset");
  options.inverse = flag();
  return angles.table.is_given() || angles.cos.is_given() || steps_ >= 0;
}

std::optional<RmsNorm> CallReader::norm(const char* name) {
  const bool is_enabled = flag();
  const RmsNorm norm{detail::Access::make<NormWeight>(optional(name)),
                     cast_or_refuse<double>(next(), "epsilon", "a number"), flag()};
  return is_enabled ? std::optional(norm) : std::nullopt;
}

detail::CacheLayout CallReader::cache(detail::Type activations, bool is_written) {
  const detail::Output keys{required("the cache", is_written), optional("the cache's scale")};
  const std::int64_t key_layout = integer("the layout");
  const detail::Output values{optional("the value cache", is_written),
                              optional("the cache's scale")};
  const std::int64_t value_layout = integer("the layout");
  const std::int64_t latent_width = integer("latent_width");
  if (key_layout == kMlaLayout) return detail::mla_cache_layout(keys, latent_width);
  if (key_layout == kDeepSeekLayout)
    return detail::deepseek_fp8_cache_layout(keys.array, activations);
  return {detail::page_layout(static_cast<detail::PageOrder>(key_layout), keys),
          detail::page_layout(static_cast<detail::PageOrder>(value_layout), values)};
}

detail::SlotSource CallReader::slots() {
  return {optional("slots"), optional("the block table"), optional("lengths"),
          optional("cu_seqlens")};
}

void CallReader::run_erased(const Launch& launch) {
  if (place_.is_gpu()) {
    place_.stream = current_stream(place_.gpu);
    return python::run(place_, launch);
  }
  const nb::gil_scoped_release release;
  python::run(place_, launch);
}

}  // namespace ropewalk::python
