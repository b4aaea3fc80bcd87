#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "ropewalk/detail/arch/compiler.hpp"

namespace ropewalk::detail {

/// The `bits` types are only copied, except that the two wider ones also serve as unsigned indices.
enum class Type : std::uint8_t {
  none,
  float8_e4m3,
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float16,
  bfloat16,
  float32,
  float64,
  int32,
  int64,
  bits8,
  bits16,
  bits32,
  bits64,
};

constexpr bool is_fp8(Type type) { return type > Type::none && type < Type::float16; }
constexpr bool is_half(Type type) { return type == Type::float16 || type == Type::bfloat16; }
constexpr bool is_activation(Type type) { return type >= Type::float16 && type <= Type::float64; }
constexpr bool is_unsigned_index(Type type) { return type == Type::bits32 || type == Type::bits64; }
constexpr bool is_index(Type type) {
  return type == Type::int32 || type == Type::int64 || is_unsigned_index(type);
}

/// Who can dereference a pointer.
struct Accessible {
  bool host = false;
  bool device = false;
};

inline constexpr int kMaxRank = 5;

/// The one unmanaged, strided form in which every View reaches compiled code. Its element type is
/// a run-time value, so an operation's checks are compiled once for all types and spaces.
struct Array {
  void* data = nullptr;
  Type type = Type::none;
  Accessible accessible;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> extent{};
  std::array<std::int64_t, kMaxRank> stride{};  ///< In elements.

  [[nodiscard]] bool is_given() const { return type != Type::none; }
};

/// [batch, heads, seq, width] as [batch, seq, heads, width].
inline Array with_seq_before_heads(Array array) {
  std::swap(array.extent[1], array.extent[2]);
  std::swap(array.stride[1], array.stride[2]);
  return array;
}

/// Defined in view_adapter.hpp, which keeps Kokkos out of the headers that compiled code reads.
template <class View>
struct ViewAdapter;

/// Reaches the private parts of the public types.
struct Access {
  template <class Public>
  ROPEWALK_FUNCTION static auto& description(Public& object) {
    return object.description_;
  }

  template <class Public, class Description>
  static Public make(const Description& description) {
    Public object;
    object.description_ = description;
    return object;
  }

  template <class Public>
  static auto& allocations(Public& object) {
    return object.allocations_;
  }

  template <class Status>
  static auto* record(Status& status) {
    return status.record_;
  }

  template <class Status>
  static auto& fills_with_nan(Status& status) {
    return status.fills_with_nan_;
  }
};

}  // namespace ropewalk::detail
