#include "config/section.hpp"

#include <cmath>

#include "config/json.hpp"

namespace ropewalk::detail {

using rapidjson::Value;

namespace {

// Far beyond any model. A key may be read again for each layer, and these bound what that costs.
constexpr std::size_t kMostKeys = 4096;
constexpr std::size_t kLongestText = 1000;
constexpr std::size_t kLongestList = 1 << 15;

std::string_view view_of(const Value& string) {
  return {string.GetString(), string.GetStringLength()};
}

std::string as_json(const Value& value) {
  rapidjson::StringBuffer buffer;
  rapidjson::Writer<rapidjson::StringBuffer> writer(buffer);
  value.Accept(writer);
  return buffer.GetString();
}

/// RapidJSON's own comparison searches one object for each key of the other.
// NOLINTBEGIN(misc-no-recursion): the parser limits the depth.
bool are_equal(const Value& a, const Value& b) {
  if (a.IsArray() && b.IsArray())
    return std::equal(a.Begin(), a.End(), b.Begin(), b.End(), are_equal);
  if (!a.IsObject() || !b.IsObject()) return a.operator==(b);
  if (a.MemberCount() != b.MemberCount()) return false;
  std::map<std::string_view, const Value*> of_b;
  for (const auto& [name, value] : b.GetObject()) of_b.emplace(view_of(name), &value);
  return std::all_of(a.MemberBegin(), a.MemberEnd(), [&](const auto& member) {
    const auto found = of_b.find(view_of(member.name));
    return found != of_b.end() && are_equal(member.value, *found->second);
  });
}
// NOLINTEND(misc-no-recursion)

}  // namespace

/// Indexes an object when it is first looked into, so a large one that nobody reads costs nothing.
class Section::Document {
 public:
  rapidjson::Document json;
  std::map<const Value*, Members> objects;
};

Section::Section(const std::string& source, std::string_view json) : source_(source) {
  const auto document = std::make_shared<Document>();
  document->json = parse_json(source, json);
  objects_ = {{document, &document->json, ""}};
  if (document->json.IsObject()) return;
  refuse(source, "the text is ", as_json(document->json).substr(0, 60),
         "; a config is an object, {...}");
}

const Section::Members& Section::members_of(const Object& object) const {
  const auto [known, is_new] = object.document->objects.try_emplace(object.value);
  if (!is_new || object.value == nullptr) return known->second;
  if (object.value->MemberCount() > kMostKeys) {
    refuse(source_, object.path.empty() ? "the config" : object.path.substr(0, 100) + "*", " has ",
           object.value->MemberCount(), " keys; it needs at most ", kMostKeys);
  }
  for (const auto& [name, value] : object.value->GetObject()) {
    Member& member = known->second.try_emplace(view_of(name), Member{&value}).first->second;
    if (member.value != &value && !member.is_ambiguous)
      member.is_ambiguous = !are_equal(*member.value, value);
  }
  return known->second;
}

const Value* Section::find_in(const Object& object, const std::string& key) const {
  const Members& members = members_of(object);
  const auto found = members.find(key);
  if (found == members.end()) return nullptr;
  if (found->second.is_ambiguous) {
    refuse(source_, object.path, key, " is given twice, with different values; remove one");
  }
  return found->second.value;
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

bool Section::holds_same(const std::string& key, const Section& other) const {
  return other.has(key) && holds(key, as_json(*other.find(key)));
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
  section.objects_ = {{owner.document, value, owner.path + key + "."}};
  return section;
}

Section Section::over(const Section& fallback) const {
  Section both = *this;
  both.objects_.insert(both.objects_.end(), fallback.objects_.begin(), fallback.objects_.end());
  return both;
}

bool Section::is_empty() const {
  return std::ranges::all_of(objects_, [](const Object& object) {
    return object.value == nullptr || object.value->MemberCount() == 0;
  });
}

std::vector<std::string> Section::keys() const {
  std::vector<std::string> names;
  for (const Object& object : objects_) {
    if (members_of(object).empty()) continue;
    for (const auto& member : object.value->GetObject()) names.emplace_back(view_of(member.name));
  }
  return names;
}

std::vector<std::string> Section::names_of_children() const {
  std::vector<std::string> names = keys();
  std::erase_if(names, [&](const std::string& key) { return !has(key) || !find(key)->IsObject(); });
  return names;
}

std::string_view Section::text_of(const std::string& key, const Value& string) const {
  if (string.GetStringLength() <= kLongestText) return view_of(string);
  refuse_key(key, "has ", string.GetStringLength(), " characters; it needs at most ", kLongestText);
}

const Value* Section::find_list(const std::string& key, const char* needed) const {
  const Value* list = find(key);
  if (list == nullptr) return nullptr;
  if (!list->IsArray()) refuse_value(key, *list, needed);
  if (list->Size() <= kLongestList) return list;
  refuse_key(key, "has ", list->Size(), " entries; it needs at most ", kLongestList);
}

std::optional<std::string> Section::word(const std::string& key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->IsString()) refuse_value(key, *value, "a string");
  return std::string(text_of(key, *value));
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
  if (value.IsString()) number = parse_number(text_of(key, value));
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
  const Value* list = find_list(key, "a list of numbers");
  if (list == nullptr) return std::nullopt;
  std::vector<double> values;
  for (const Value& value : list->GetArray()) {
    values.push_back(value.IsBool() ? static_cast<double>(value.GetBool()) : to_number(key, value));
  }
  return values;
}

std::optional<std::vector<std::string>> Section::words(const std::string& key) const {
  const Value* list = find_list(key, "a list of strings");
  if (list == nullptr) return std::nullopt;
  std::vector<std::string> values;
  for (const Value& value : list->GetArray()) {
    if (!value.IsString()) refuse_value(key, *list, "a list of strings");
    values.emplace_back(text_of(key, value));
  }
  return values;
}

}  // namespace ropewalk::detail
