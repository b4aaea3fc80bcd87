#pragma once

#include <cstdint>
#include <functional>

// Threads that take turns on one CPU thread, so that they can wait for each other as a GPU's do.
namespace ropewalk::test {

/// Runs body(0) to body(count - 1). Throws if some wait at a barrier that another never reaches.
void run_together(std::uint32_t count, const std::function<void(std::uint32_t)>& body);

/// Within run_together: returns when all the threads have called it.
void wait_for_all();

}  // namespace ropewalk::test
