#pragma once

#include <rapidjson/document.h>

#include <cstddef>
#include <optional>
#include <string_view>

namespace ropewalk::detail {

inline constexpr std::size_t kMaxConfigBytes = std::size_t{16} << 20;

/// Parses JSON as editors and Python save it. Characters outside ASCII come back as '?', and
/// Infinity and NaN as strings. `source` starts the message of an Error.
rapidjson::Document parse_json(std::string_view source, std::string_view bytes);

/// Nothing unless the whole text is a number.
std::optional<double> parse_number(std::string_view text);

}  // namespace ropewalk::detail
