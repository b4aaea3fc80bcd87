#include "python/fields.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <cmath>
#include <cstddef>

#include "python/pytorch.hpp"
#include "python/refuse_type.hpp"

namespace ropewalk::python {

namespace nb = nanobind;

namespace {

[[noreturn]] void refuse_fields() {
  refuse_type("an argument is not of the kind that its place needs");
}

std::span<PyObject* const> items_of(nb::handle tuple) {
  if (!PyTuple_Check(tuple.ptr())) refuse_fields();
  return {PySequence_Fast_ITEMS(tuple.ptr()),
          static_cast<std::size_t>(PyTuple_GET_SIZE(tuple.ptr()))};
}

nb::handle take_first(std::span<PyObject* const>& items) {
  if (items.empty()) refuse_fields();
  const nb::handle first = items.front();
  items = items.subspan(1);
  return first;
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

}  // namespace

Fields::Fields(const nb::args& groups) : groups_(items_of(groups)) {}

inline nb::handle Fields::next(const char* type, const char* name) {
  if (!is_a_call()) {
    parameters_->emplace_back(type, name);
    return Py_None;
  }
  if (group_.empty()) group_ = items_of(take_first(groups_));
  return take_first(group_);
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

double Fields::number(const char* name) {
  const nb::handle object = next("float", name);
  return is_a_call() ? cast_or_refuse<double>(object, name, "a number") : 0;
}

bool Fields::flag(const char* name) {
  const int truth = PyObject_IsTrue(next("bool", name).ptr());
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
  const auto [element, group_width, scale, least_scale, power_of_two, by_reciprocal, ties_away,
              swizzled, bfloat16_channels, width, scales_apart] =
      cast_or_refuse<std::array<double, 11>>(object, "the format", "made of numbers");
  return EntryFormat{
      {static_cast<ElementFormat>(element), std::llround(group_width),
       static_cast<ScaleFormat>(scale), static_cast<float>(least_scale), power_of_two != 0,
       by_reciprocal != 0, ties_away != 0, swizzled != 0, std::llround(bfloat16_channels)},
      std::llround(width),
      scales_apart != 0};
}

std::vector<double> numbers_of(const EntryFormat& format) {
  const auto all = [](auto... members) { return std::vector{static_cast<double>(members)...}; };
  const GroupFormat& groups = format.groups;
  return all(groups.element, groups.group_width, groups.scale, groups.least_scale,
             groups.power_of_two, groups.by_reciprocal, groups.ties_away, groups.swizzled,
             groups.bfloat16_channels, format.width, format.scales_apart);
}

Order Fields::order() {
  const nb::handle object = next("str?", "order");
  if (object.is_none()) return Order::tokens;
  if (nb::isinstance<nb::str>(object)) {
    if (PyUnicode_CompareWithASCIIString(object.ptr(), "bshd") == 0) return Order::bshd;
    if (PyUnicode_CompareWithASCIIString(object.ptr(), "bhsd") == 0) return Order::bhsd;
  }
  detail::refuse("ropewalk", "order is ", nb::repr(object).c_str(),
                 "; it needs to be 'bshd' or 'bhsd' for a batch, or else None");
}

Overlap Fields::overlap() {
  const nb::handle object = next("str", "overlap");
  if (!is_a_call()) return {};
  if (nb::isinstance<nb::str>(object)) {
    for (const Overlap choice : {Overlap::off, Overlap::on, Overlap::early_loads})
      if (PyUnicode_CompareWithASCIIString(object.ptr(), name_of(choice)) == 0) return choice;
  }
  detail::refuse("ropewalk", "overlap is ", nb::repr(object).c_str(),
                 "; it needs to be 'off', 'on' or 'early_loads'");
}

const char* name_of(Overlap overlap) {
  if (overlap == Overlap::off) return "off";
  return overlap == Overlap::on ? "on" : "early_loads";
}

}  // namespace ropewalk::python
