#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan/refuse.hpp"

namespace ropewalk::detail {

/// One JSON object of a config. A key that is null counts as absent, and an error names its key.
class Section {
 public:
  Section(std::string_view source, const nlohmann::json& document);

  /// An empty section if the key is absent.
  [[nodiscard]] Section child(const std::string& key) const;

  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool has(const std::string& key) const { return find(key) != nullptr; }
  [[nodiscard]] std::vector<std::string> names_of_children() const;

  [[nodiscard]] std::optional<std::string> word(const std::string& key) const;
  [[nodiscard]] std::optional<bool> flag(const std::string& key) const;
  [[nodiscard]] std::optional<double> number(const std::string& key) const;
  [[nodiscard]] std::optional<double> positive(const std::string& key) const;
  [[nodiscard]] std::optional<std::int64_t> count(const std::string& key) const;
  [[nodiscard]] std::optional<std::vector<double>> numbers(const std::string& key) const;

  /// `value`, which was read from `key`; `user` is what cannot do without it.
  template <class T>
  [[nodiscard]] T required(const std::optional<T>& value, const std::string& key,
                           std::string_view user) const {
    if (!value) refuse_key(key, "is missing; add it, since ", user, " needs it");
    return *value;
  }

  template <class... Parts>
  [[noreturn]] void refuse_key(const std::string& key, const Parts&... parts) const {
    refuse(source_, path_, key, " ", parts...);
  }

 private:
  Section() = default;

  [[nodiscard]] const nlohmann::json* find(const std::string& key) const;
  [[nodiscard]] double to_number(const std::string& key, const nlohmann::json& value) const;
  [[noreturn]] void refuse_value(const std::string& key, const nlohmann::json& value,
                                 const char* needed) const;

  std::string_view source_;
  std::string path_;
  const nlohmann::json* object_ = nullptr;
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

}  // namespace ropewalk::detail
