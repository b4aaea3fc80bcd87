#pragma once

// RapidJSON 1.1.0 adds to a null pointer to see if an empty stack is full, which only Clang's
// sanitizer notices. That check is off for the stack alone, so include this file first.
#ifdef __clang__
#include <rapidjson/allocators.h>
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#include <rapidjson/internal/stack.h>
#pragma clang attribute pop
#endif
#include <rapidjson/document.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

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
