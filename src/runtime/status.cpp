#include "ropewalk/status.hpp"

#include <new>
#include <string>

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
  if (bad.kind == IndexKind::copied_page || bad.kind == IndexKind::shared_target) {
    return detail::text(bad.count, bad.count == 1 ? " pair of pages was" : " pairs of pages were",
                        " not copied: ", detail::describe_bad_pair(bad.token, bad.kind, bad.value));
  }
  const std::string skipped =
      detail::text(bad.count, bad.count == 1 ? " token was" : " tokens were",
                   " skipped for an index out of range: ");
  if (bad.kind == IndexKind::coordinate)
    return skipped + detail::describe_bad_coordinate(bad.token);
  const bool is_negative_length = bad.kind == IndexKind::length && bad.value < 0;
  return detail::text(skipped, "token ", bad.token, " has ", detail::name_of(bad.kind), " ",
                      bad.value,
                      is_negative_length ? "; no length may be negative, nor cu_seqlens fall" : "");
}

}  // namespace ropewalk
