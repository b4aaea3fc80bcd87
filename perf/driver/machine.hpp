#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fixtures/fixture.hpp"

namespace ropewalk::perf {

/// An execution space instance and the ways to time work on it.
class Machine {
 public:
  virtual ~Machine() = default;

  std::string card;
  std::string architecture;  ///< Of an NVIDIA GPU.
  std::string backend;
  std::string method;
  std::int64_t cache_bytes = 0;
  std::int64_t free_bytes = 0;
  bool is_gpu = false;

  virtual std::unique_ptr<Fixture> make_fixture(const Case& shape, std::int64_t sets,
                                                std::uint64_t seed) = 0;

  /// Seconds for all of `calls`, `samples` times over.
  virtual std::vector<double> time(const std::vector<Work>& calls, int samples) = 0;

  /// The same, counting only what the host spends to enqueue them.
  virtual std::vector<double> time_host(const std::vector<Work>& calls, int samples) = 0;

  /// Kernels that make these moves with no arithmetic, each in another way.
  virtual std::vector<Work> ways_to_move(const Moves& moves) = 0;

  /// Reads `bytes`, a multiple of 16, from one place and writes them to another.
  virtual Work plain_copy(char* to, const char* from, std::int64_t bytes) = 0;

  virtual std::shared_ptr<char> allocate(std::int64_t bytes) = 0;
  virtual void launch_nothing() = 0;
};

std::unique_ptr<Machine> make_machine(bool on_cpu);

}  // namespace ropewalk::perf
