#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "checks/aliasing.hpp"
#include "plan/refuse.hpp"
#include "ropewalk/detail/arguments.hpp"
#include "ropewalk/overlap.hpp"

namespace ropewalk::detail {

/// An array, with the name that the caller knows it by.
struct Argument {
  const char* name;
  const Array& array;
};

/// Checks what the host can see of one call's arguments. Each method throws Error or returns.
class Checker {
 public:
  Checker(const std::string& operation, const Instance& on) : operation_(operation), on_(on) {}

  [[nodiscard]] const std::string& operation() const { return operation_; }
  [[nodiscard]] const Instance& instance() const { return on_; }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    detail::refuse(operation_, parts...);
  }

  void require_rank(Argument argument, int rank, const char* shape) const;

  /// `unit` is what the axis counts, and `like` the argument that sets the number.
  void require_extent(Argument argument, int axis, const char* unit, std::int64_t needed,
                      const char* like) const {
    if (argument.array.extent[axis] == needed) return;
    refuse(argument.name, " has ", argument.array.extent[axis], " ", unit, "; it needs ", needed,
           " to match ", like);
  }

  void require_type(Argument argument, Type needed, const char* like) const;

  void require_known(Overlap overlap) const {
    if (overlap > Overlap::early_loads) refuse("overlap needs to be off, on or early_loads");
  }

  /// These note an array's memory, and refuse it if it is out of reach or clashes with another's.
  /// The array must outlive the Checker. An output that is written in place names its input.
  void reads(Argument argument);
  void writes(Argument argument, const Array* same_as = nullptr);

 private:
  struct Use {
    const char* name;
    Footprint footprint;
    bool is_written;
  };

  void add_use(Argument argument, bool is_written, const Array* same_as);

  const std::string& operation_;
  Instance on_;
  std::array<Use, 48> uses_;
  int use_count_ = 0;
};

}  // namespace ropewalk::detail
