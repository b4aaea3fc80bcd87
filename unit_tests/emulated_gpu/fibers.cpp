#include "emulated_gpu/fibers.hpp"

#include <ucontext.h>

#include <csetjmp>
#include <cstddef>
#include <deque>
#include <stdexcept>
#include <vector>

namespace ropewalk::test {
namespace {

struct Fiber {
  std::jmp_buf resume{};
  std::vector<char> stack = std::vector<char>(std::size_t{128} << 10);
  bool has_ended = false;
};

std::jmp_buf scheduler;
std::deque<Fiber> fibers;
std::uint32_t running = 0;
const std::function<void(std::uint32_t)>* current_body = nullptr;

/// swapcontext would make a system call at each switch, which takes longer than the kernels.
void switch_to(std::jmp_buf& next, std::jmp_buf& own) {
  if (_setjmp(own) == 0) _longjmp(next, 1);
}

/// A fiber is kept for the next run, since making one costs more than most bodies.
void serve() {
  for (;;) {
    wait_for_all();
    (*current_body)(running);
    fibers[running].has_ended = true;
  }
}

void add_fiber() {
  running = fibers.size();
  std::vector<char>& stack = fibers.emplace_back().stack;
  ucontext_t start{};
  getcontext(&start);
  start.uc_stack = {.ss_sp = stack.data(), .ss_flags = 0, .ss_size = stack.size()};
  makecontext(&start, serve, 0);
  if (_setjmp(scheduler) == 0) setcontext(&start);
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
      switch_to(fibers[running].resume, scheduler);
      ended += fibers[running].has_ended ? 1 : 0;
    }
    if (ended == count) return;
    if (ended == 0) continue;
    fibers.clear();
    throw std::logic_error("some threads wait for others that have ended");
  }
}

void wait_for_all() { switch_to(scheduler, fibers[running].resume); }

}  // namespace ropewalk::test
