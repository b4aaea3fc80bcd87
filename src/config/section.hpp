#pragma once

#include <rapidjson/fwd.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/refuse.hpp"

namespace ropewalk::detail {

/// A JSON object of a config, or several that lie over each other, as a config does over its
/// defaults. A key that is null counts as absent, and an error names its key.
class Section {
 public:
  /// `source` starts the message of an Error.
  Section(const std::string& source, std::string_view json);

  /// An empty section if the key is absent.
  [[nodiscard]] Section child(const std::string& key) const;
  /// This section, with the keys that it lacks from `fallback`.
  [[nodiscard]] Section over(const Section& fallback) const;

  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool has(const std::string& key) const { return find(key) != nullptr; }
  /// Whether the key is there at all, if only as null.
  [[nodiscard]] bool mentions(const std::string& key) const;
  [[nodiscard]] bool is_null(const std::string& key) const { return mentions(key) && !has(key); }
  /// Whether the key's value is written as `json` is, such as "false" or "[]".
  [[nodiscard]] bool holds(const std::string& key, std::string_view json) const;
  [[nodiscard]] bool holds_same(const std::string& key, const Section& other) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::vector<std::string> names_of_children() const;

  [[nodiscard]] std::optional<std::string> word(const std::string& key) const;
  [[nodiscard]] std::optional<bool> flag(const std::string& key) const;
  [[nodiscard]] bool is_true(const std::string& key) const { return flag(key).value_or(false); }
  [[nodiscard]] std::optional<double> number(const std::string& key) const;
  [[nodiscard]] std::optional<double> positive(const std::string& key) const;
  [[nodiscard]] std::optional<std::int64_t> count(const std::string& key) const;
  [[nodiscard]] std::optional<std::vector<double>> numbers(const std::string& key) const;
  [[nodiscard]] std::optional<std::vector<std::string>> words(const std::string& key) const;

  /// `value`, which was read from `key`; `user` is what cannot do without it.
  template <class T>
  [[nodiscard]] T required(const std::optional<T>& value, const std::string& key,
                           std::string_view user) const {
    if (!value) refuse_key(key, "is missing; add it, since ", user, " needs it");
    return *value;
  }

  template <class... Parts>
  [[noreturn]] void refuse_key(const std::string& key, const Parts&... parts) const {
    refuse(source_, owner_of(key).path, key.substr(0, 100), " ", parts...);
  }

  [[nodiscard]] const std::string& source() const { return source_; }

 private:
  struct Member {
    const rapidjson::Value* value;
    bool is_ambiguous = false;  ///< It is given again, with another value.
  };
  using Members = std::map<std::string_view, Member>;
  class Document;

  struct Object {
    std::shared_ptr<Document> document;
    const rapidjson::Value* value;  ///< May be null.
    std::string path;
  };

  [[nodiscard]] const Members& members_of(const Object& object) const;

  [[nodiscard]] const rapidjson::Value* find(const std::string& key) const;
  [[nodiscard]] const rapidjson::Value* find_in(const Object& object, const std::string& key) const;
  [[nodiscard]] const Object& owner_of(const std::string& key) const;
  [[nodiscard]] std::string_view text_of(const std::string& key,
                                         const rapidjson::Value& string) const;
  [[nodiscard]] const rapidjson::Value* find_list(const std::string& key, const char* needed) const;
  [[nodiscard]] double to_number(const std::string& key, const rapidjson::Value& value) const;
  [[noreturn]] void refuse_value(const std::string& key, const rapidjson::Value& value,
                                 const char* needed) const;

  std::string source_;
  std::vector<Object> objects_;  ///< The uppermost first. Never empty.
};

/// The first of some optionals that holds a value, or else the last argument.
template <class T, class... Others>
auto first_of(const std::optional<T>& first, const Others&... others) {
  if constexpr (sizeof...(others) == 1) {
    return first ? *first : (others, ...);
  } else {
    return first ? *first : first_of(others...);
  }
}

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

using Names = std::initializer_list<std::string_view>;

/// To match whole words of a key, put an underscore on both sides of it and of each part.
inline bool has_any(std::string_view text, Names parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return text.find(part) != std::string_view::npos;
  });
}

}  // namespace ropewalk::detail
