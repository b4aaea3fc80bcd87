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

/// Lays fields end to end, and calls move(field, its first byte) for each.
template <class Move>
struct FieldWalk {
  Move move;
  unsigned at = 0;

  template <class Field, class... Rest>
  ROPEWALK_FUNCTION constexpr void operator()(Field& field, Rest&... rest) {
    at += (0 - at) % alignof(Field);
    move(field, at);
    at += sizeof(Field);
    if constexpr (sizeof...(rest) > 0) (*this)(rest...);
  }

  /// For a count of which it only matters whether it is 0.
  ROPEWALK_FUNCTION constexpr void flag(std::uint32_t& count) {
    bool is_set = count != 0;
    (*this)(is_set);
    count = is_set ? 1 : 0;
  }

  /// For values that are known to have 32 bits.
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
    FieldWalk<Store> walk{{words_}};
    Fields::of(value, walk);
  }

  [[nodiscard]] ROPEWALK_FUNCTION Value get() const {
    Value value;
    FieldWalk<Load> walk{{words_}};
    Fields::of(value, walk);
    return value;
  }

 private:
  struct Store {
    std::uint32_t* words;
    template <class Field>
    ROPEWALK_FUNCTION void operator()(const Field& field, unsigned at) const {
      if constexpr (sizeof(Field) == 1) {
        words[at / 4] |= static_cast<std::uint32_t>(field) << (at % 4 * 8);
      } else {
        memcpy(words + at / 4, &field, sizeof(Field));
      }
    }
  };

  struct Load {
    const std::uint32_t* words;
    template <class Field>
    ROPEWALK_FUNCTION void operator()(Field& field, unsigned at) const {
      if constexpr (sizeof(Field) == 1) {
        field = static_cast<Field>(words[at / 4] >> (at % 4 * 8) & 0xff);
      } else {
        field = bit_cast<Field>(
            generate<std::uint32_t, sizeof(Field) / 4>([&](int i) { return words[at / 4 + i]; }));
      }
    }
  };

  struct Skip {
    template <class Field>
    ROPEWALK_FUNCTION constexpr void operator()(const Field& /*field*/, unsigned /*at*/) const {}
  };

  static constexpr unsigned kWords = [] {
    Value value;
    FieldWalk<Skip> walk;
    Fields::of(value, walk);
    return (walk.at + 3) / 4;
  }();

  alignas(8) std::uint32_t words_[kWords > 0 ? kWords : 1] = {};
};

}  // namespace ropewalk::detail
