#include "emulated_gpu/fibers.hpp"

#include <ucontext.h>

#include <cstddef>
#include <deque>
#include <stdexcept>
#include <vector>

namespace ropewalk::test {
namespace {

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(std::size_t{128} << 10);
  bool has_ended = false;
};

ucontext_t scheduler;
std::deque<Fiber> fibers;
std::uint32_t running = 0;
const std::function<void(std::uint32_t)>* current_body = nullptr;

/// A fiber is kept for the next run, since making one costs more than most bodies.
void serve() {
  for (;;) {
    (*current_body)(running);
    fibers[running].has_ended = true;
    wait_for_all();
  }
}

void add_fiber() {
  Fiber& fiber = fibers.emplace_back();
  getcontext(&fiber.context);
  fiber.context.uc_stack = {
      .ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  makecontext(&fiber.context, serve, 0);
}

}  // namespace

void run_together(std::uint32_t count, const std::function<void(std::uint32_t)>& body) {
  while (fibers.size() < count) add_fiber();
  current_body = &body;
  // The order turns round at each barrier, so a missing one shows whichever thread should be first.
  for (bool is_forwards = true;; is_forwards = !is_forwards) {
    std::uint32_t ended = 0;
    for (std::uint32_t turn = 0; turn < count; ++turn) {
      running = is_forwards ? turn : count - 1 - turn;
      fibers[running].has_ended = false;
      swapcontext(&scheduler, &fibers[running].context);
      ended += fibers[running].has_ended ? 1 : 0;
    }
    if (ended == count) return;
    if (ended == 0) continue;
    fibers.clear();
    throw std::logic_error("some threads wait for others that have ended");
  }
}

void wait_for_all() { swapcontext(&fibers[running].context, &scheduler); }

}  // namespace ropewalk::test
