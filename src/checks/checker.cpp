#include "checks/checker.hpp"

#include <cstdint>

#include "checks/arrays.hpp"
#include "checks/devices.hpp"

namespace ropewalk::detail {

void Checker::require_rank(Argument argument, int rank, const char* shape) const {
  if (argument.array.rank == rank) return;
  refuse(argument.name, " has rank ", argument.array.rank, "; it needs rank ", rank, ": ", shape);
}

void Checker::require_type(Argument argument, Type needed, const char* like) const {
  if (argument.array.type == needed) return;
  refuse(argument.name, " has type ", name_of(argument.array.type), "; it needs ", name_of(needed),
         " to match ", like);
}

void Checker::reads(Argument argument) { add_use(argument, false, nullptr); }

void Checker::writes(Argument argument, const Array* same_as) { add_use(argument, true, same_as); }

void Checker::add_use(Argument argument, bool is_written, const Array* same_as) {
  const auto& [name, array] = argument;
  if (is_empty(array)) return;
  if (array.data == nullptr) refuse(name, " has elements but no memory; it needs to be allocated");
  if (!(on_.backend == Backend::device ? array.accessible.device : array.accessible.host)) {
    refuse(name, " is in memory that the execution space cannot reach");
  }
  if (is_on_another_device(on_, array.data)) {
    refuse(name, " is on another GPU than the execution space instance");
  }
  if ((reinterpret_cast<std::intptr_t>(array.data) & (size_of(array.type) - 1)) != 0) {
    refuse(name, " is at ", array.data, "; it needs a multiple of ", size_of(array.type), " bytes");
  }
  const Footprint footprint = footprint_of(array);
  if (is_written && !footprint.is_row_major && aliases_itself(array)) {
    refuse(name, " is written, but its strides put two of its elements at one address");
  }

  for (int i = 0; i < use_count_; ++i) {
    Use& other = uses_[i];
    if (footprint.last < other.footprint.first || other.footprint.last < footprint.first) continue;
    if (other.footprint.array == same_as && !other.is_written) {
      other.is_written = true;
    } else if ((is_written || other.is_written) && share_a_byte(footprint, other.footprint)) {
      refuse(name, " overlaps ", other.name, "; they need separate memory, since ",
             is_written ? name : other.name, " is written");
    }
  }
  if (same_as == nullptr) uses_.at(use_count_++) = {name, footprint, is_written};
}

}  // namespace ropewalk::detail
