#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <thread>

#include "ropewalk/detail/array.hpp"
#include "ropewalk/status.hpp"

namespace ropewalk::python {

/// A program that only replays graphs makes no call that could raise a bad index, and may never
/// exit. So this prints one that nobody has taken for a while.
class StatusWatcher {
 public:
  explicit StatusWatcher(const Status& status)
      : record_(*detail::Access::record(status)), thread_([this] { watch(); }) {}

  ~StatusWatcher() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    stopping_.notify_one();
    thread_.join();
  }

 private:
  void watch() {
    constexpr std::chrono::milliseconds period(100);
    std::unique_lock lock(mutex_);
    for (int seen = 0; !stopping_.wait_for(lock, period, [&] { return is_stopping_; });) {
      const BadIndices bad{record_.count, record_.kind, record_.token, record_.value};
      if (bad.count != 0 && seen == 1)
        std::fprintf(stderr, "ropewalk: on the GPU, %s\n", to_string(bad).c_str());
      seen = bad.count == 0 ? 0 : std::min(seen + 1, 2);
    }
  }

  const volatile BadIndices& record_;
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace ropewalk::python
