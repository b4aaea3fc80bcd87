#pragma once

// One thread at a time is inside ropewalk. A thread calls these with the GIL, and waits without it.
namespace ropewalk::python {

/// Waits for the threads that asked earlier, so a busy one starves nobody. Turns may nest.
void begin_turn();
void end_turn();

/// A turn that never ends. Other threads stop for good as they next enter or leave a call.
void begin_last_turn();

/// For the child of a fork, in its turn: the threads that were waiting stayed in the parent.
void forget_waiting_threads();

/// Covers all of a call, since PyTorch may release the GIL while it describes an argument.
struct Turn {
  Turn() { begin_turn(); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { end_turn(); }
};

}  // namespace ropewalk::python
