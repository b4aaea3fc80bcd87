#pragma once

#include "ropewalk/detail/allocations.hpp"
#include "ropewalk/detail/array.hpp"

namespace ropewalk::detail {
namespace opaque {

/// The base of the small public types that refer to Views in `Space`, and keep them alive.
template <class Description, class Space>
class Reference {
 public:
  using memory_space = Space;

 private:
  friend struct detail::Access;
  Description description_;
  Allocations allocations_;
};

}  // namespace opaque

/// A public object that keeps alive what `arguments` do: Views, or other public objects.
template <class Public, class Description, class... Arguments>
Public make_reference(const Description& description, const Arguments&... arguments) {
  auto object = Access::make<Public>(description);
  (share_allocations(Access::allocations(object), arguments), ...);
  return object;
}

}  // namespace ropewalk::detail
