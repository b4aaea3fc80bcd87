#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "plan/refuse.hpp"

namespace ropewalk::python {

/// Raises TypeError("ropewalk: parts...").
template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void refuse_type(const Parts&... parts) {
  throw nanobind::type_error(detail::text("ropewalk: ", parts...).c_str());
}

/// For a message.
inline std::string attribute_of(nanobind::handle object, const char* name) {
  return nanobind::str(nanobind::getattr(object, name, nanobind::none())).c_str();
}

}  // namespace ropewalk::python
