#pragma once

#include <stdexcept>

namespace ropewalk {

/// A refused call. The message names the operation and the argument. Nothing has been written.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A bad index, found on a host execution space by a call that was given no Status.
class IndexError : public Error {
 public:
  using Error::Error;
};

}  // namespace ropewalk
