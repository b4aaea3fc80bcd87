#include "config/section.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace ropewalk::detail {

using nlohmann::json;

namespace {

std::optional<double> quoted_number(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

Section::Section(std::string_view source, const json& document)
    : source_(source), object_(&document) {
  if (document.is_object()) return;
  refuse(source, "the text is a JSON ", document.type_name(), "; a config is an object, {...}");
}

const json* Section::find(const std::string& key) const {
  if (object_ == nullptr) return nullptr;
  const auto found = object_->find(key);
  if (found == object_->end() || found->is_null()) return nullptr;
  if (found->is_binary()) refuse_key(key, "is given twice, with different values; remove one");
  return &*found;
}

void Section::refuse_value(const std::string& key, const json& value, const char* needed) const {
  const std::string shown = value.dump(-1, ' ', true);
  refuse_key(key, "is ", shown.substr(0, 60), shown.size() > 60 ? "..." : "", "; it needs to be ",
             needed);
}

Section Section::child(const std::string& key) const {
  Section section;
  section.source_ = source_;
  section.path_ = path_ + key + ".";
  section.object_ = find(key);
  if (section.object_ != nullptr && !section.object_->is_object()) {
    refuse_value(key, *section.object_, "an object or null");
  }
  return section;
}

bool Section::is_empty() const { return object_ == nullptr || object_->empty(); }

std::vector<std::string> Section::names_of_children() const {
  std::vector<std::string> names;
  if (object_ == nullptr) return names;
  for (const auto& item : object_->items()) {
    if (item.value().is_object()) names.push_back(item.key());
  }
  return names;
}

std::optional<std::string> Section::word(const std::string& key) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse_value(key, *value, "a string");
  return value->get<std::string>();
}

std::optional<bool> Section::flag(const std::string& key) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  for (const json& yes : {json(true), json(1), json("true"), json("True")}) {
    if (*value == yes) return true;
  }
  for (const json& no : {json(false), json(0), json("false"), json("False")}) {
    if (*value == no) return false;
  }
  refuse_value(key, *value, "true or false");
}

double Section::to_number(const std::string& key, const json& value) const {
  std::optional<double> number;
  if (value.is_number()) number = value.get<double>();
  if (value.is_string()) number = quoted_number(value.get_ref<const std::string&>());
  if (!number || !std::isfinite(*number)) {
    refuse_value(key, value, "a finite number, without separators, such as 500000.0");
  }
  return *number;
}

std::optional<double> Section::number(const std::string& key) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  return to_number(key, *value);
}

std::optional<double> Section::positive(const std::string& key) const {
  const std::optional<double> value = number(key);
  if (value && *value <= 0) refuse_value(key, *find(key), "positive");
  return value;
}

std::optional<std::int64_t> Section::count(const std::string& key) const {
  const std::optional<double> value = number(key);
  if (!value) return std::nullopt;
  if (*value < 1 || *value > 0x1p53 || *value != std::floor(*value)) {
    refuse_value(key, *find(key), "a whole number from 1 to 2^53");
  }
  return static_cast<std::int64_t>(*value);
}

std::optional<std::vector<double>> Section::numbers(const std::string& key) const {
  const json* list = find(key);
  if (list == nullptr) return std::nullopt;
  if (!list->is_array()) refuse_value(key, *list, "a list of numbers");
  std::vector<double> values;
  for (const json& value : *list) values.push_back(to_number(key, value));
  return values;
}

}  // namespace ropewalk::detail
