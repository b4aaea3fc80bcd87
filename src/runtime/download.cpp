#include "runtime/download.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "checks/arrays.hpp"

namespace ropewalk::detail {
namespace {

using Device = Kokkos::DefaultExecutionSpace;

/// To read so many bytes costs little more than to read one element.
constexpr std::int64_t kPiece = 1 << 16;

/// Reads a device's memory in pieces.
class Window {
 public:
  Window(const Device& exec, const char* end, std::ptrdiff_t piece)
      : exec_(exec), end_(end), piece_(piece) {}

  const char* at(const char* address) {
    if (address < first_ || address >= first_ + bytes_.size()) {
      first_ = address;
      bytes_.resize(std::min(piece_, end_ - address));
      Kokkos::deep_copy(exec_, Kokkos::View<char*, Kokkos::HostSpace>(bytes_.data(), bytes_.size()),
                        Kokkos::View<const char*, Device::memory_space>(first_, bytes_.size()));
      exec_.fence();
    }
    return bytes_.data() + (address - first_);
  }

 private:
  const Device& exec_;
  const char* end_;
  std::ptrdiff_t piece_;
  const char* first_ = nullptr;
  std::vector<char> bytes_;
};

}  // namespace

std::vector<char> download(const Instance& on, Array& array) {
  if (on.backend != Backend::device || !array.is_given() || is_empty(array)) return {};
  if (array.rank == 1) array.extent[1] = 1;
  // In the order of the addresses, so that no piece is read twice.
  const int inner = byte_stride(array, 1) <= byte_stride(array, 0) ? 1 : 0;
  const std::int64_t rows = array.extent[1 - inner];
  const std::int64_t columns = array.extent[inner];
  const std::int64_t size = size_of(array.type);
  const auto address = [&](std::int64_t row, std::int64_t column) {
    return static_cast<const char*>(array.data) + row * byte_stride(array, 1 - inner) +
           column * byte_stride(array, inner);
  };
  const std::int64_t nearest = byte_stride(array, columns > 1 ? inner : 1 - inner);
  Window window(*static_cast<const Device*>(on.space), address(rows - 1, columns - 1) + size,
                nearest < kPiece ? kPiece : size);
  std::vector<char> copy(rows * columns * size);
  for (std::int64_t i = 0; i < rows * columns; ++i)
    std::memcpy(&copy[i * size], window.at(address(i / columns, i % columns)), size);

  array.data = copy.data();
  array.stride[1 - inner] = columns;
  array.stride[inner] = 1;
  array.accessible.host = true;
  return copy;
}

}  // namespace ropewalk::detail
