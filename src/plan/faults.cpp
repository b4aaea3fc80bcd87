#include "plan/faults.hpp"

#include "plan/refuse.hpp"

namespace ropewalk::detail {

std::string describe_fault(std::int64_t token, IndexKind kind, std::int64_t value) {
  const auto has = [&](const char* name) {
    return text("token ", token, " has ", name, " ", value);
  };
  switch (kind) {
    case IndexKind::position: return has("position");
    case IndexKind::adapter: return has("adapter");
    case IndexKind::row_offset: return has("row offset");
    case IndexKind::slot: return has("slot");
    case IndexKind::page: return has("page");
    case IndexKind::length: return has("length");
    case IndexKind::indptr: return has("indptr");
    case IndexKind::last_page_len: return has("last_page_len");
    case IndexKind::copied_page:
      return text("pair ", token, " has page ", value, ", which is outside the cache");
    case IndexKind::shared_target:
      return text("pair ", token, " writes page ", value,
                  ", which is also a source or another target");
    case IndexKind::coordinate:
      return text("token ", token, " has a coordinate that is not a number from -2^31 to 2^31, ",
                  "or for which the frequencies do not hold");
    case IndexKind::cu_seqlens:
      return text("token ", token, " meets the entry ", value, " of cu_seqlens, which must start ",
                  "at 0, end within the call's tokens, and keep each sequence in its own row of a ",
                  "batch");
    case IndexKind::uncovered:
      return text("nothing covers token ", token, ", since cu_seqlens ends at ", value,
                  "; if the rest is padding, say so with padded()");
    default: return has("index");
  }
}

}  // namespace ropewalk::detail
