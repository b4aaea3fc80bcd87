#pragma once

#include <gmock/gmock.h>

#include <string>

#include "ropewalk/error.hpp"

namespace ropewalk::test {

template <class Exception = Error, class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace ropewalk::test

/// The statement comes last, so that it may hold commas.
#define EXPECT_REFUSED(words, ...) \
  EXPECT_THAT(ropewalk::test::refusal_of([&] { __VA_ARGS__; }), testing::HasSubstr(words))
