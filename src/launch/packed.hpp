#pragma once

#include <cstdint>
#include <cstring>

#include "primitives/pack.hpp"

// Two ways to carry a value to a GPU: whole, or only some of its fields.
namespace ropewalk::detail {

template <class Value>
class Whole {
 public:
  void set(const Value& value) { value_ = value; }
  [[nodiscard]] ROPEWALK_FUNCTION const Value& get() const { return value_; }

 private:
  Value value_;
};

/// Lays fields end to end in words, and calls move(field, its first word) for each.
template <class Move>
struct WordWalk {
  Move move;
  int at = 0;

  template <class Field, class... Rest>
  ROPEWALK_FUNCTION constexpr void operator()(Field& field, Rest&... rest) {
    if (alignof(Field) == 8) at += at % 2;
    move(field, at);
    at += (sizeof(Field) + 3) / 4;
    if constexpr (sizeof...(rest) > 0) (*this)(rest...);
  }

  /// For strides that are known to have 32 bits.
  template <class... Rest>
  ROPEWALK_FUNCTION constexpr void near(std::int64_t& stride, Rest&... rest) {
    auto word = static_cast<std::uint32_t>(stride);
    (*this)(word);
    stride = word;
    if constexpr (sizeof...(rest) > 0) near(rest...);
  }
};

/// Keeps the fields that Fields::of(value, walk) names. The others come back as their defaults.
template <class Value, class Fields>
class Packed {
 public:
  void set(Value value) {
    WordWalk<Store> walk{{words_}};
    Fields::of(value, walk);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value get() const {
    Value value;
    WordWalk<Load> walk{{words_}};
    Fields::of(value, walk);
    return value;
  }

 private:
  struct Store {
    std::uint32_t* words;
    template <class Field>
    ROPEWALK_FUNCTION void operator()(const Field& field, int at) const {
      if constexpr (sizeof(Field) < 4) {
        words[at] = static_cast<std::uint32_t>(field);
      } else {
        memcpy(words + at, &field, sizeof(Field));
      }
    }
  };

  struct Load {
    const std::uint32_t* words;
    template <class Field>
    ROPEWALK_FUNCTION void operator()(Field& field, int at) const {
      if constexpr (sizeof(Field) < 4) {
        field = static_cast<Field>(words[at]);
      } else {
        field = bit_cast<Field>(
            generate<std::uint32_t, sizeof(Field) / 4>([&](int i) { return words[at + i]; }));
      }
    }
  };

  struct Skip {
    template <class Field>
    ROPEWALK_FUNCTION constexpr void operator()(const Field& /*field*/, int /*at*/) const {}
  };

  static constexpr int kWords = [] {
    Value value;
    WordWalk<Skip> walk;
    Fields::of(value, walk);
    return walk.at;
  }();

  alignas(8) std::uint32_t words_[kWords > 0 ? kWords : 1] = {};
};

}  // namespace ropewalk::detail
