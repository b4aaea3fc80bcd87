#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>

#include "ropewalk/error.hpp"
#include "ropewalk/status.hpp"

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

constexpr const char* name_of(IndexKind kind) {
  switch (kind) {
    case IndexKind::position: return "position";
    case IndexKind::adapter: return "adapter";
    case IndexKind::row_offset: return "row offset";
    case IndexKind::slot: return "slot";
    case IndexKind::page: return "page";
    case IndexKind::length: return "length";
    case IndexKind::indptr: return "indptr";
    case IndexKind::last_page_len: return "last_page_len";
    default: return "index";
  }
}

inline std::string describe_bad_coordinate(std::int64_t token) {
  return text("token ", token, " has a coordinate that is not a number from -2^31 to 2^31");
}

inline std::string describe_bad_pair(std::int64_t pair, IndexKind kind, std::int64_t page) {
  return kind == IndexKind::shared_target
             ? text("pair ", pair, " writes page ", page,
                    ", which is also a source or another target")
             : text("pair ", pair, " has page ", page, ", which is outside the cache");
}

}  // namespace ropewalk::detail
