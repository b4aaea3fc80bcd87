#pragma once

#include <nanobind/nanobind.h>

#include <bitset>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "python/arrays.hpp"
#include "ropewalk/axis_map.hpp"
#include "ropewalk/detail/arguments.hpp"

namespace ropewalk::python {

/// A type in PyTorch's notation, where "!" means written, and the name that messages use.
/// The one type of our own is "Scale": a tensor, a number or None.
using Parameter = std::pair<const char*, const char*>;
using Parameters = std::vector<Parameter>;

/// The values of one call, in order. Python passes them in tuples, which are read as one list.
///
/// Without a call, each read returns an empty value and declares a parameter instead. So the code
/// that reads the arguments is their one definition. Python's tuples and the schemas of PyTorch's
/// custom ops are made from it.
class Fields {
 public:
  explicit Fields(const nanobind::args& groups);
  explicit Fields(Parameters& parameters) : parameters_(&parameters) {}

  detail::Array array(const char* name, Use use = Use::read);
  detail::Array optional_array(const char* name, Use use = Use::read);
  detail::Scale scale(const char* name);
  std::int64_t integer(const char* name);
  std::optional<std::int64_t> optional_integer(const char* name);
  double number(const char* name);
  bool flag(const char* name);
  std::optional<AxisMap> axis_map();
  std::optional<EntryFormat> format();

  /// Flags that share an integer, since a custom op takes at most 64 arguments: "first|second".
  std::bitset<8> flags(const char* names) { return integer(names); }

  /// One of `words`, among which the empty one stands for None.
  std::string_view word(const char* name, std::initializer_list<std::string_view> words,
                        const char* needed);

  [[nodiscard]] bool is_a_call() const { return parameters_ == nullptr; }
  [[nodiscard]] Place place() const { return arrays_.place(); }
  void require_end() const;
  void report_writes() const { arrays_.report_writes(); }

 private:
  /// What is left of a tuple.
  struct Items {
    PyObject* tuple = nullptr;
    Py_ssize_t next = 0;
    Py_ssize_t end = 0;

    static Items of(nanobind::handle tuple);
    [[nodiscard]] bool empty() const { return next == end; }
    nanobind::handle take_first();
  };

  nanobind::handle next(const char* type, const char* name);

  Items groups_;
  Items group_;
  ArrayReader arrays_;
  Parameters* parameters_ = nullptr;
};

/// By name. The package passes a format as these values, in this order.
nanobind::dict members_of(EntryFormat format);

}  // namespace ropewalk::python
