#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace ropewalk::test {

/// Stands managed Views in for unmanaged ones on the host, for the length of one call.
class ManagedCopies {
 public:
  template <class View>
  View of(const View& unmanaged) {
    if (unmanaged.size() == 0) return unmanaged;
    const typename View::non_const_type copy(std::string("managed copy"), unmanaged.layout());
    std::size_t last = 0;
    for (unsigned axis = 0; axis < View::rank; ++axis)
      last += (unmanaged.extent(axis) - 1) * unmanaged.stride(axis);
    auto* original =
        const_cast<std::uint8_t*>(reinterpret_cast<const std::uint8_t*>(unmanaged.data()));
    keep(original, reinterpret_cast<std::uint8_t*>(copy.data()), (last + 1) * sizeof(*copy.data()),
         [copy] { return copy.use_count(); });
    return copy;
  }

  /// After the call. Views may share a buffer, so only the bytes that changed go back.
  void write_back() const {
    for (const Copy& copy : copies_) {
      EXPECT_EQ(copy.use_count(), 1) << "a View was not given back";
      for (std::size_t i = 0; i < copy.before.size(); ++i) {
        if (copy.bytes[i] != copy.before[i]) copy.original[i] = copy.bytes[i];
      }
    }
  }

 private:
  struct Copy {
    std::uint8_t* original;
    const std::uint8_t* bytes;
    std::vector<std::uint8_t> before;
    std::function<int()> use_count;
  };

  void keep(std::uint8_t* original, std::uint8_t* bytes, std::size_t size,
            std::function<int()> use_count) {
    std::copy_n(original, size, bytes);
    copies_.push_back({original, bytes, {original, original + size}, std::move(use_count)});
  }

  std::vector<Copy> copies_;
};

}  // namespace ropewalk::test
