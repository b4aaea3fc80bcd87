#pragma once

#include "ropewalk/detail/allocations.hpp"
#include "ropewalk/detail/array.hpp"

namespace ropewalk::detail {
namespace opaque {

/// The base of the small public types that refer to at most `Views` in `Space`, and keep them
/// alive.
template <class Description, class Space, int Views>
class Reference {
 public:
  using memory_space = Space;

 private:
  friend struct detail::Access;
  Description description_;
  Allocations<Views> allocations_;
};

}  // namespace opaque

/// A public object that keeps alive what `arguments` do: Views, or other public objects.
template <class Public, class Description, class... Arguments>
Public make_reference(const Description& description, const Arguments&... arguments) {
  auto object = Access::make<Public>(description);
  auto& allocations = Access::allocations(object);
  allocations = allocations.joined(allocations_of(arguments)...);
  return object;
}

}  // namespace ropewalk::detail
