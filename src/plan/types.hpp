#pragma once

#include <cstdint>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/scalars.hpp"

namespace ropewalk::detail {

/// In the order of Type.
inline constexpr std::uint8_t kSizes[] = {1, 1, 1, 1, 1, 2, 2, 4, 8, 4, 8, 1, 2, 4, 8};

constexpr std::int64_t size_of(Type type) { return kSizes[static_cast<int>(type)]; }

constexpr const char* name_of(Type type) {
  switch (type) {
    case Type::float8_e4m3: return "float8_e4m3";
    case Type::float8_e5m2: return "float8_e5m2";
    case Type::float8_e4m3fnuz: return "float8_e4m3fnuz";
    case Type::float8_e5m2fnuz: return "float8_e5m2fnuz";
    case Type::float16: return "float16";
    case Type::bfloat16: return "bfloat16";
    case Type::float32: return "float32";
    case Type::float64: return "float64";
    case Type::int32: return "int32";
    case Type::int64: return "int64";
    case Type::bits8: return "8-bit integer";
    case Type::bits16: return "16-bit integer";
    case Type::bits32: return "uint32";
    case Type::bits64: return "uint64";
    default: return "none";
  }
}

/// Calls visit(T{}) with the element type whose kernels serve `type`.
/// Types that are only ever copied borrow the kernels of another of their size.
template <class Visit>
decltype(auto) visit_element(Type type, const Visit& visit) {
  if (type == Type::bfloat16) return visit(bfloat16{});
  switch (size_of(type)) {
    case 1: return visit(std::uint8_t{});
    case 2: return visit(float16{});
    case 4: return visit(float{});
    default: return visit(double{});
  }
}

}  // namespace ropewalk::detail
