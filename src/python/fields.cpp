#include "python/fields.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <type_traits>

#include "python/pytorch.hpp"
#include "python/refuse_type.hpp"

namespace ropewalk::python {

namespace nb = nanobind;

namespace {

[[noreturn]] void refuse_fields() {
  refuse_type("an argument is not of the kind that its place needs");
}

/// NumPy's scalars count.
bool is_real_number(nb::handle object) {
  return PyFloat_Check(object.ptr()) ||
         nb::isinstance(object, nb::module_::import_("numbers").attr("Real"));
}

template <class T>
T cast_or_refuse(nb::handle object, const char* name, const char* needed) {
  T value{};
  if (nb::try_cast(object, value)) return value;
  refuse_type(name, " is ", nb::repr(object).c_str(), "; it needs to be ", needed);
}

template <class Visit>
void visit_members(EntryFormat& format, const Visit& visit) {
  visit("element", format.groups.element);
  visit("group_width", format.groups.group_width);
  visit("scale", format.groups.scale);
  visit("least_scale", format.groups.least_scale);
  visit("power_of_two", format.groups.power_of_two);
  visit("by_reciprocal", format.groups.by_reciprocal);
  visit("ties_away", format.groups.ties_away);
  visit("swizzled", format.groups.swizzled);
  visit("bfloat16_channels", format.groups.bfloat16_channels);
  visit("four_over_six", format.groups.four_over_six);
  visit("width", format.width);
  visit("scales_apart", format.scales_apart);
}

}  // namespace

inline Fields::Items Fields::Items::of(nb::handle tuple) {
  if (!PyTuple_CheckExact(tuple.ptr())) refuse_fields();
  return {tuple.ptr(), 0, Py_SIZE(tuple.ptr())};
}

inline nb::handle Fields::Items::take_first() {
  if (empty()) refuse_fields();
  return PyTuple_GetItem(tuple, next++);
}

Fields::Fields(const nb::args& groups) : groups_(Items::of(groups)) {}

inline nb::handle Fields::next(const char* type, const char* name) {
  if (!is_a_call()) {
    parameters_->emplace_back(type, name);
    return Py_None;
  }
  if (group_.empty()) group_ = Items::of(groups_.take_first());
  return group_.take_first();
}

void Fields::require_end() const {
  if (!group_.empty() || !groups_.empty()) refuse_fields();
}

detail::Array Fields::array(const char* name, Use use) {
  const nb::handle object = next(use == Use::written ? "Tensor!" : "Tensor", name);
  if (!object.is_none()) return arrays_.describe(name, object, use);
  if (!is_a_call()) return {};
  refuse_type(name, " is None; it needs an array");
}

detail::Array Fields::optional_array(const char* name, Use use) {
  const nb::handle object = next(use == Use::written ? "Tensor!?" : "Tensor?", name);
  if (object.is_none()) return {};
  return arrays_.describe(name, object, use);
}

detail::Scale Fields::scale(const char* name) {
  const nb::handle object = next("Scale", name);
  if (object.is_none()) return {};
  if (!pytorch::is_tensor(object) && is_real_number(object))
    return {{}, cast_or_refuse<double>(object, name, "an array or a number")};
  return {arrays_.describe(name, object, Use::read), {}};
}

std::int64_t Fields::integer(const char* name) {
  const nb::handle object = next("int", name);
  return is_a_call() ? cast_or_refuse<std::int64_t>(object, name, "an integer") : 0;
}

std::optional<std::int64_t> Fields::optional_integer(const char* name) {
  const nb::handle object = next("int?", name);
  if (object.is_none()) return std::nullopt;
  return cast_or_refuse<std::int64_t>(object, name, "an integer");
}

double Fields::number(const char* name) {
  const nb::handle object = next("float", name);
  return is_a_call() ? cast_or_refuse<double>(object, name, "a number") : 0;
}

bool Fields::flag(const char* name) {
  const nb::handle object = next("bool", name);
  const int truth = object.is(Py_False) ? 0 : PyObject_IsTrue(object.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

std::optional<AxisMap> Fields::axis_map() {
  const nb::handle object = next("int[]?", "axis_map");
  if (object.is_none()) return std::nullopt;
  return AxisMap(cast_or_refuse<std::vector<int>>(object, "axis_map", "a sequence of integers"));
}

std::optional<EntryFormat> Fields::format() {
  const nb::handle object = next("float[]?", "the format");
  if (object.is_none()) return std::nullopt;
  const auto numbers = cast_or_refuse<std::array<double, 12>>(object, "the format", "numbers");
  EntryFormat format;
  std::size_t read = 0;
  visit_members(format, [&]<class T>(const char* /*name*/, T& member) {
    const double number = numbers.at(read++);
    member =
        std::is_floating_point_v<T> ? static_cast<T>(number) : static_cast<T>(std::llround(number));
  });
  return format;
}

std::string_view Fields::word(const char* name, std::initializer_list<std::string_view> words,
                              const char* needed) {
  const nb::handle object = next("str?", name);
  std::string_view given;
  const bool is_word = object.is_none() || (nb::try_cast(object, given) && !given.empty());
  if (!is_a_call() || (is_word && std::find(words.begin(), words.end(), given) != words.end()))
    return given;
  detail::refuse("ropewalk", name, " is ", nb::repr(object).c_str(), "; it needs to be ", needed);
}

nb::dict members_of(EntryFormat format) {
  nb::dict members;
  visit_members(format, [&](const char* name, auto member) { members[name] = member; });
  return members;
}

}  // namespace ropewalk::python
