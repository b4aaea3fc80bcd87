#pragma once

#include <cstdint>
#include <vector>

#include "ropewalk/formats.hpp"
#include "workloads/case.hpp"

// A call as the tensors that it reads and what becomes of each. Byte counts, checks and ceilings
// all follow from this list, so none of them needs to know the operations.
namespace ropewalk::perf {

/// In an MLA call, q is the rope part of the concat, k is k_rope and v is the latent.
enum class Role { q, k, v, nope };

/// Where the result goes, other than to a cache.
enum class Target { none, in_place, own_tensor, quantised, concat, other_page };

struct Operand {
  Role role;
  std::int64_t heads;
  std::int64_t width;
  Target target = Target::none;
  bool is_normalised = false;
  bool is_rotated = false;
  bool is_cached = false;    ///< Written to the cache.
  bool is_gathered = false;  ///< Read from the cache.
  bool is_scaled = false;    ///< By its position.
  std::int64_t hadamard = 0;
};

std::vector<Operand> operands_of(const Case& shape);

/// Whether an operand that changes in place does so in all its channels.
bool changes_whole_heads(const Operand& operand);

/// Whether the call needs no channels of the operand but those that rotate.
bool needs_only_rotated(const Operand& operand);

/// The element type of the operand's rows in the cache.
Dtype cached_dtype(const Case& shape, Role role);

/// Its width is 0 unless the format is one of entries.
EntryFormat entry_format_of(Format format);

GroupFormat group_format_of(Format format, Role role);

/// What the widths of a format's pages are multiples of.
std::int64_t width_unit_of(Format format);

/// Of one head.
std::int64_t element_bytes(const GroupFormat& format, std::int64_t width);
std::int64_t scale_bytes(const GroupFormat& format, std::int64_t width);

/// The least that the job must read and write. Per-token angles count; tables and indices do not.
std::int64_t bytes_moved(const Case& shape);

/// How much of a processor's cache the activations and slots of one set take.
std::int64_t bytes_in_use(const Case& shape);

/// A double, since a case that is much too large must not overflow.
double bytes_allocated(const Case& shape, std::int64_t sets);

}  // namespace ropewalk::perf
