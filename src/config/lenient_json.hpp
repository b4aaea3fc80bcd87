#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string_view>

namespace ropewalk::detail {

inline constexpr std::size_t kMaxConfigBytes = std::size_t{16} << 20;

/// Parses JSON as editors and Python save it. Characters outside ASCII come back as '?', and
/// Infinity and NaN as strings. A key that is given twice, differently, has a binary value.
/// `source` starts the message of an Error.
nlohmann::json parse_leniently(std::string_view source, std::string_view bytes);

}  // namespace ropewalk::detail
