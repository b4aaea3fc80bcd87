#pragma once

#include <sstream>
#include <string>
#include <string_view>

#include "ropewalk/error.hpp"
#include "ropewalk/pairing.hpp"

namespace ropewalk::detail {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// Throws "operation: parts...".
template <class Exception = Error, class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void refuse(std::string_view operation,
                                                         Parts... parts) {
  throw Exception(text(operation, ": ", parts...));
}

constexpr const char* name_of(Pairing pairing) {
  return pairing == Pairing::interleaved ? "interleaved" : "half_split";
}

}  // namespace ropewalk::detail
