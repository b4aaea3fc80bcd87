#include "config/json.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

#include <array>
#include <charconv>
#include <cmath>

#include "plan/refuse.hpp"

namespace ropewalk::detail {
namespace {

constexpr int kMaxDepth = 64;

/// RapidJSON's stream of UTF-8, UTF-16 or UTF-32, narrowed to ASCII. No key or value that matters
/// has another character, so an author's name in Latin-1 does no harm.
class Text {
 public:
  using Ch = char;

  explicit Text(std::string_view bytes)
      : bytes_(bytes.data(), bytes.size()),
        units_(bytes_),
        has_ended_(units_.Peek() == 0 && bytes_.Tell() == bytes.size()) {}

  [[nodiscard]] int line() const { return line_; }

  /// The parser takes a zero for the end, so one within the text is replaced.
  [[nodiscard]] char Peek() const {
    if (has_ended_) return '\0';
    const unsigned unit = units_.Peek();
    if (unit == '\r') return '\n';
    return unit > 0 && unit < 128 ? static_cast<char>(unit) : '?';
  }

  char Take() {
    const char next = Peek();
    has_ended_ = bytes_.Tell() + kUnitBytes.at(units_.GetType()) > bytes_.size_;
    if (units_.Take() == '\n') ++line_;
    return next;
  }

  [[nodiscard]] std::size_t Tell() const { return units_.Tell(); }

  /// Besides JSON's blanks, skips # comments and the byte order marks that editors leave behind.
  void skip_blanks() {
    for (bool is_comment = false; Peek() != '\0'; Take()) {
      is_comment = Peek() == '#' || (is_comment && Peek() != '\n');
      const bool is_blank = Peek() == ' ' || Peek() == '\t' || Peek() == '\n';
      if (!is_comment && !is_blank && units_.Peek() != 0xfeff) return;
    }
  }

  // The parser names these, but calls them only when it parses in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*unused*/) {}
  static std::size_t PutEnd(char* /*unused*/) { return 0; }

 private:
  static constexpr std::array<std::size_t, 5> kUnitBytes{1, 2, 2, 4, 4};  ///< By UTFType.

  rapidjson::MemoryStream bytes_;
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> units_;
  bool has_ended_;
  int line_ = 1;
};

/// RapidJSON finds this overload by its argument.
void SkipWhitespace(Text& text) { text.skip_blanks(); }

/// A document that limits its depth, and rounds its numbers correctly.
class Builder : public rapidjson::Document {
 public:
  [[nodiscard]] bool is_complete() const { return has_closed_ && depth_ == 0; }

  bool StartObject() { return ++depth_ <= kMaxDepth && rapidjson::Document::StartObject(); }
  bool StartArray() { return ++depth_ <= kMaxDepth && rapidjson::Document::StartArray(); }

  bool EndObject(rapidjson::SizeType members) {
    --depth_;
    has_closed_ = true;
    return rapidjson::Document::EndObject(members);
  }

  bool EndArray(rapidjson::SizeType elements) {
    --depth_;
    return rapidjson::Document::EndArray(elements);
  }

  bool RawNumber(const char* text, rapidjson::SizeType length, bool copy) {
    const std::optional<double> number = parse_number({text, length});
    return number && std::isfinite(*number) ? Double(*number) : String(text, length, copy);
  }

 private:
  int depth_ = 0;
  bool has_closed_ = false;
};

}  // namespace

rapidjson::Document parse_json(std::string_view source, std::string_view bytes) {
  using namespace rapidjson;
  constexpr unsigned kFlags = kParseCommentsFlag | kParseTrailingCommasFlag | kParseNanAndInfFlag |
                              kParseNumbersAsStringsFlag;
  if (bytes.size() > kMaxConfigBytes) {
    refuse(source, "the text is over ", kMaxConfigBytes >> 20, " MiB, which no config is");
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  Text text(bytes);
  Builder builder;
  ParseResult result;
  auto parse = [&](Document& /*builder*/) {
    result = Reader().Parse<kFlags>(text, builder);
    // A comment after the whole config need not be closed.
    const bool is_in_comment = result.Code() == kParseErrorUnspecificSyntaxError;
    if (is_in_comment && text.Peek() == '\0' && builder.is_complete()) result.Clear();
    return !result.IsError();
  };
  builder.Populate(parse);
  switch (result.Code()) {
    case kParseErrorNone: return static_cast<Document&&>(builder);
    case kParseErrorDocumentEmpty: refuse(source, "the text is empty");
    case kParseErrorTermination:
      refuse(source, "the JSON nests more than ", kMaxDepth, " levels deep, which no config does");
    default:
      refuse(source, "this is not JSON: parse error at line ", text.line(), ": ",
             GetParseError_En(result.Code()));
  }
}

std::optional<double> parse_number(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('+')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace ropewalk::detail
