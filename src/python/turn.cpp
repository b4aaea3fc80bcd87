#include "python/turn.hpp"

#include <nanobind/nanobind.h>

#include <atomic>
#include <cstdint>

namespace ropewalk::python {
namespace {

// A ticket lock. The GIL guards all that is not atomic.
std::uint32_t next_ticket = 0;
std::atomic<std::uint32_t> served = 0;
bool is_last_turn_taken = false;
thread_local int depth = 0;

void queue() {
  const std::uint32_t ticket = next_ticket++;
  if (served == ticket) return;
  const nanobind::gil_scoped_release release;
  for (std::uint32_t seen = served; seen != ticket; seen = served) served.wait(seen);
}

}  // namespace

void begin_turn() {
  if (depth++ == 0) queue();
}

void end_turn() {
  if (--depth != 0) return;
  if (++served != next_ticket) served.notify_all();
  // Python ends a daemon thread by unwinding it, which aborts the process if it is in C++ by then.
  if (is_last_turn_taken) queue();
}

void begin_last_turn() {
  is_last_turn_taken = true;
  begin_turn();
}

void forget_waiting_threads() { next_ticket = served + 1; }

}  // namespace ropewalk::python
