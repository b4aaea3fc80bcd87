#include "config/lenient_json.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

using nlohmann::json;
using namespace std::string_view_literals;

constexpr std::size_t kMaxDepth = 64;
constexpr std::string_view kBlanks = " \t\r\n";

/// From UTF-8, UTF-16 or UTF-32 in either byte order, with or without a mark.
/// No key or value that matters has a character outside ASCII.
std::string to_ascii(std::string_view bytes) {
  std::size_t width = 1;
  bool is_big_endian = false;
  if (bytes.size() >= 4) {
    is_big_endian = bytes[0] == 0 || bytes.starts_with("\xfe\xff");
    if (is_big_endian || bytes[1] == 0 || bytes.starts_with("\xff\xfe")) width = 2;
    if (width == 2 && bytes.substr(is_big_endian ? 0 : 2, 2) == "\0\0"sv) width = 4;
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);

  std::string ascii;
  ascii.reserve(bytes.size() / width);
  for (; bytes.size() >= width; bytes.remove_prefix(width)) {
    std::uint32_t code = 0;
    for (std::size_t i = 0; i < width; ++i) {
      code = code << 8 | static_cast<unsigned char>(bytes[is_big_endian ? i : width - 1 - i]);
    }
    // The parser would take a zero for the end of the text.
    if (code != 0xfeff) ascii += code > 0 && code < 128 ? static_cast<char>(code) : '?';
  }
  return ascii;
}

std::size_t length_of_string(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

/// 0 if `text` does not start with a comment.
std::size_t length_of_comment(std::string_view text) {
  if (text.starts_with("//") || text.starts_with('#')) {
    return std::min(text.find_first_of("\r\n"), text.size());
  }
  if (!text.starts_with("/*")) return 0;
  const std::size_t end = text.find("*/", 2);
  return end == std::string_view::npos ? text.size() : end + 2;
}

/// Blanks comments and trailing commas and quotes what is not finite. Every line stays in place.
std::string to_strict_json(std::string_view text) {
  constexpr std::array kNotFinite{"NaN"sv, "Infinity"sv, "-Infinity"sv};
  std::string strict;
  strict.reserve(text.size());
  std::size_t last_token = std::string::npos;
  while (!text.empty()) {
    std::size_t length = std::max<std::size_t>(length_of_comment(text), 1);
    if (length_of_comment(text) > 0 || kBlanks.find(text[0]) != std::string_view::npos) {
      for (const char blank : text.substr(0, length)) strict += blank == '\n' ? '\n' : ' ';
      text.remove_prefix(length);
      continue;
    }
    const bool closes = text[0] == '}' || text[0] == ']';
    if (closes && last_token < strict.size() && strict[last_token] == ',') strict[last_token] = ' ';
    last_token = strict.size();
    const auto* word = std::find_if(kNotFinite.begin(), kNotFinite.end(),
                                    [&](std::string_view name) { return text.starts_with(name); });
    if (word != kNotFinite.end()) {
      length = word->size();
      strict.append("\"").append(*word).append("\"");
    } else {
      if (text[0] == '"') length = length_of_string(text);
      strict += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return strict;
}

/// Builds the document. Unlike the library's own builder, it limits depth and notes repeated keys.
class Builder : public json::json_sax_t {
 public:
  explicit Builder(std::string_view source) : source_(source) {}

  json take() { return std::move(open_.front().value.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    const std::string_view what = error.what();
    refuse(source_, "this is not JSON: ", what.substr(what.find("] ") + 2, 200));
  }

 private:
  struct Container {
    json value;
    std::string key;
  };

  bool open(json empty) {
    if (open_.size() > kMaxDepth) {
      refuse(source_, "the JSON nests more than ", kMaxDepth, " levels deep, which no config does");
    }
    open_.push_back({std::move(empty), {}});
    return true;
  }

  bool close() {
    json finished = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(finished));
  }

  bool add(json value) {
    auto& [container, key] = open_.back();
    if (container.is_array()) {
      container.push_back(std::move(value));
    } else if (const auto earlier = container.find(key); earlier == container.end()) {
      container.emplace(key, std::move(value));
    } else if (*earlier != value) {
      *earlier = json::binary({});
    }
    return true;
  }

  std::string_view source_;
  std::vector<Container> open_{{json::array(), {}}};
};

}  // namespace

json parse_leniently(std::string_view source, std::string_view bytes) {
  if (bytes.size() > kMaxConfigBytes) {
    refuse(source, "the text is over ", kMaxConfigBytes >> 20, " MiB, which no config is");
  }
  const std::string strict = to_strict_json(to_ascii(bytes));
  if (strict.find_first_not_of(kBlanks) == std::string::npos) refuse(source, "the text is empty");
  Builder builder(source);
  json::sax_parse(strict, &builder);
  return builder.take();
}

}  // namespace ropewalk::detail
