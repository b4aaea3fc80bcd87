#pragma once

#include <memory>
#include <optional>

#include "python/kept_rope.hpp"

// Rope.table gives a plain array, which is then copied to another library, type or device, and
// nothing can be attached to such a copy. So a table is known by its memory, and a copy by its
// shape. A shape proves nothing, and a traced graph copies its table, so what is known only ever
// refuses a call, and never changes a result.
// The GIL guards all of this.
namespace ropewalk::python {

struct TableOrigin {
  std::shared_ptr<KeptRope> rope;  ///< Null if it is not known.
  bool is_whole = true;
  bool may_be_interleaved = false;
  bool has_unknown_bounds = false;  ///< Ropes with different adapters made tables of this shape.
};

/// `table` is float32 and dense. Its owner keeps `rope` alive, and calls forget_table.
void remember_table(const detail::Array& table, const KeptRope& rope);
void forget_table(const void* data);
void forget_tables_of(const KeptRope& rope);

/// Only for a table that is still in the memory that Rope.table gave.
TableOrigin origin_of_memory(const detail::Array& table);

/// `pairing` is the call's, and picks among the Ropes that made tables of one shape.
TableOrigin origin_of(const detail::Array& table, std::optional<Pairing> pairing);

}  // namespace ropewalk::python
