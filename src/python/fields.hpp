#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "python/arrays.hpp"
#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/overlap.hpp"

namespace ropewalk::python {

/// A type in PyTorch's notation, where "!" means written, and the name that messages use.
/// The one type of our own is "Scale": a tensor, a number or None.
using Parameter = std::pair<const char*, const char*>;

/// Of the axes of a call's activations.
enum class Order { tokens, bshd, bhsd };

/// The values of one call, in order. Python passes them in tuples, which are read as one list.
///
/// Without a call, each read returns an empty value and declares a parameter instead. So the code
/// that reads an operation's arguments also writes the schema of its PyTorch custom op.
class Fields {
 public:
  explicit Fields(const nanobind::args& groups);
  explicit Fields(std::vector<Parameter>& parameters) : parameters_(&parameters) {}

  detail::Array array(const char* name, Use use = Use::read);
  detail::Array optional_array(const char* name, Use use = Use::read);
  detail::Scale scale(const char* name);
  std::int64_t integer(const char* name);
  double number(const char* name);
  bool flag(const char* name);
  std::optional<AxisMap> axis_map();
  std::optional<EntryFormat> format();
  Order order();
  Overlap overlap();

  [[nodiscard]] bool is_a_call() const { return parameters_ == nullptr; }
  [[nodiscard]] int gpu() const { return arrays_.gpu(); }
  void require_end() const;
  void report_writes() const { arrays_.report_writes(); }

 private:
  nanobind::handle next(const char* type, const char* name);

  std::span<PyObject* const> groups_;  ///< Those after this one.
  std::span<PyObject* const> group_;   ///< What is left of this one.
  ArrayReader arrays_;
  std::vector<Parameter>* parameters_ = nullptr;
};

/// A format as the package passes it: GroupFormat's members, and then EntryFormat's others.
std::vector<double> numbers_of(const EntryFormat& format);

/// As Python spells it.
const char* name_of(Overlap overlap);

}  // namespace ropewalk::python
