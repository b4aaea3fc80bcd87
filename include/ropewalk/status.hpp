#pragma once

#include <cstdint>
#include <string>

namespace ropewalk {

/// The kinds of index that live in device memory, where only a kernel can check them.
enum class IndexKind : int {
  none,
  position,
  adapter,
  row_offset,
  slot,
  page,
  length,
  indptr,
  last_page_len,
  copied_page,  ///< This and the next are of copy_pages, whose tokens are its pairs.
  shared_target,
  coordinate,  ///< Of grid_positions. It has no `value`.
  cu_seqlens,  ///< An entry that does not fit the call's tokens.
  uncovered,   ///< A token after the last sequence, which ends at `value`.
};

/// The tokens that were skipped because of a bad index: how many, and one of them.
struct BadIndices {
  std::int64_t count = 0;
  IndexKind kind = IndexKind::none;
  std::int64_t token = 0;
  std::int64_t value = 0;
};

/// One sentence for a log or an exception.
std::string to_string(const BadIndices& bad);

namespace detail {
struct Access;
}

/// Makes calls skip the tokens that have a bad index, and collects what they skipped.
///
/// One Status serves any number of calls, on the host or on one GPU at a time. Like a View, it
/// allocates when it is made and must be destroyed before Kokkos::finalize.
class Status {
 public:
  Status();
  ~Status();
  Status(const Status&) = delete;
  Status& operator=(const Status&) = delete;

  /// Whether the work that has run so far was free of bad indices. Does not wait.
  [[nodiscard]] bool ok() const;

  /// Waits for `exec`, returns what has been collected, and starts afresh.
  /// Calls that use this Status on other instances must have finished.
  template <class Exec>
  BadIndices take(const Exec& exec) {
    exec.fence();
    const BadIndices collected = *record_;
    *record_ = {};
    return collected;
  }

 private:
  friend struct detail::Access;
  BadIndices* record_;

  /// For Python, whose outputs may be uninitialised memory that the caller never saw.
  [[maybe_unused]] bool fills_with_nan_ = false;
};

}  // namespace ropewalk
