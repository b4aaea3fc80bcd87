#pragma once

#include "ropewalk/detail/array.hpp"

namespace ropewalk::detail::opaque {

/// The base of the small public types that refer to Views in `Space` without owning them.
template <class Description, class Space>
class Reference {
 public:
  using memory_space = Space;

 private:
  friend struct detail::Access;
  Description description_;
};

}  // namespace ropewalk::detail::opaque
