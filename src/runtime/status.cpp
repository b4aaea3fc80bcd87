#include "ropewalk/status.hpp"

#include <new>
#include <string>

#include "plan/faults.hpp"
#include "plan/refuse.hpp"
#include "ropewalk/detail/kokkos_compat.hpp"

namespace ropewalk {

Status::Status()
    : record_(new (Kokkos::kokkos_malloc<detail::PinnedSpace>("ropewalk::Status",
                                                              sizeof(BadIndices))) BadIndices) {}

Status::~Status() { Kokkos::kokkos_free<detail::PinnedSpace>(record_); }

bool Status::ok() const { return static_cast<const volatile BadIndices*>(record_)->count == 0; }

std::string to_string(const BadIndices& bad) {
  if (bad.count == 0) return "no bad index";
  const std::string fault = detail::describe_fault(bad.token, bad.kind, bad.value);
  if (bad.kind == IndexKind::copied_page || bad.kind == IndexKind::shared_target) {
    return detail::text(bad.count, bad.count == 1 ? " pair of pages was" : " pairs of pages were",
                        " not copied: ", fault);
  }
  const bool is_negative_length = bad.kind == IndexKind::length && bad.value < 0;
  return detail::text(bad.count, bad.count == 1 ? " token was" : " tokens were",
                      " skipped for an index out of range: ", fault,
                      is_negative_length ? "; no length may be negative, nor cu_seqlens fall" : "");
}

}  // namespace ropewalk
