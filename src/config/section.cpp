#include "config/section.hpp"

#include <cmath>

#include "config/json.hpp"

namespace ropewalk::detail {

using rapidjson::Value;

namespace {

std::string_view view_of(const Value& string) {
  return {string.GetString(), string.GetStringLength()};
}

std::string as_json(const Value& value) {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer(buffer);
  value.Accept(writer);
  return buffer.GetString();
}

}  // namespace

Section::Section(const std::string& source, std::string_view json)
    : source_(source),
      objects_{{std::make_shared<rapidjson::Document>(parse_json(source, json)), ""}} {
  if (objects_.front().value->IsObject()) return;
  refuse(source, "the text is ", as_json(*objects_.front().value).substr(0, 60),
         "; a config is an object, {...}");
}

const Value* Section::find_in(const Object& object, const std::string& key) const {
  if (!object.value) return nullptr;
  const Value* found = nullptr;
  for (const auto& member : object.value->GetObject()) {
    if (view_of(member.name) != key) continue;
    if (found != nullptr && !found->operator==(member.value)) {
      refuse(source_, object.path, key, " is given twice, with different values; remove one");
    }
    found = &member.value;
  }
  return found;
}

const Section::Object& Section::owner_of(const std::string& key) const {
  for (const Object& object : objects_) {
    const Value* value = find_in(object, key);
    if (value != nullptr && !value->IsNull()) return object;
  }
  return objects_.front();
}

const Value* Section::find(const std::string& key) const {
  const Value* value = find_in(owner_of(key), key);
  return value == nullptr || value->IsNull() ? nullptr : value;
}

bool Section::mentions(const std::string& key) const {
  return std::any_of(objects_.begin(), objects_.end(),
                     [&](const Object& object) { return find_in(object, key) != nullptr; });
}

bool Section::holds(const std::string& key, std::string_view json) const {
  return has(key) && as_json(*find(key)) == json;
}

void Section::refuse_value(const std::string& key, const Value& value, const char* needed) const {
  const std::string shown = as_json(value);
  refuse_key(key, "is ", shown.substr(0, 60), shown.size() > 60 ? "..." : "", "; it needs to be ",
             needed);
}

Section Section::child(const std::string& key) const {
  const Value* value = find(key);
  if (value != nullptr && !value->IsObject()) refuse_value(key, *value, "an object or null");
  const Object& owner = owner_of(key);
  Section section = *this;
  section.objects_ = {{{owner.value, value}, owner.path + key + "."}};
  return section;
}

Section Section::over(const Section& fallback) const {
  Section both = *this;
  both.objects_.insert(both.objects_.end(), fallback.objects_.begin(), fallback.objects_.end());
  return both;
}

std::vector<std::string> Section::keys() const {
  std::vector<std::string> names;
  for (const Object& object : objects_) {
    if (!object.value) continue;
    for (const auto& member : object.value->GetObject()) names.emplace_back(view_of(member.name));
  }
  return names;
}

std::vector<std::string> Section::names_of_children() const {
  std::vector<std::string> names = keys();
  std::erase_if(names, [&](const std::string& key) { return !has(key) || !find(key)->IsObject(); });
  return names;
}

std::optional<std::string> Section::word(const std::string& key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->IsString()) refuse_value(key, *value, "a string");
  return std::string(view_of(*value));
}

std::optional<bool> Section::flag(const std::string& key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  for (const char* yes : {"true", "1.0", R"("true")", R"("True")"}) {
    if (as_json(*value) == yes) return true;
  }
  for (const char* no : {"false", "0.0", R"("false")", R"("False")"}) {
    if (as_json(*value) == no) return false;
  }
  refuse_value(key, *value, "true or false");
}

double Section::to_number(const std::string& key, const Value& value) const {
  std::optional<double> number;
  if (value.IsNumber()) number = value.GetDouble();
  if (value.IsString()) number = parse_number(view_of(value));
  if (!number || !std::isfinite(*number)) {
    refuse_value(key, value, "a finite number, without separators, such as 500000.0");
  }
  return *number;
}

std::optional<double> Section::number(const std::string& key) const {
  const Value* value = find(key);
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
  const Value* list = find(key);
  if (list == nullptr) return std::nullopt;
  if (!list->IsArray()) refuse_value(key, *list, "a list of numbers");
  std::vector<double> values;
  for (const Value& value : list->GetArray()) {
    values.push_back(value.IsBool() ? static_cast<double>(value.GetBool()) : to_number(key, value));
  }
  return values;
}

std::optional<std::vector<std::string>> Section::words(const std::string& key) const {
  const Value* list = find(key);
  if (list == nullptr) return std::nullopt;
  if (!list->IsArray()) refuse_value(key, *list, "a list of strings");
  std::vector<std::string> values;
  for (const Value& value : list->GetArray()) {
    if (!value.IsString()) refuse_value(key, *list, "a list of strings");
    values.emplace_back(view_of(value));
  }
  return values;
}

}  // namespace ropewalk::detail
