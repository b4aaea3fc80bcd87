#pragma once

#include <cstdint>

#include "ropewalk/detail/device_support.hpp"
#include "ropewalk/detail/steps/hadamard.hpp"

namespace ropewalk::device {

/// Transforms each of `heads` in place, in blocks of `Block` channels. A thread takes a block.
template <std::uint32_t Block, class Member, detail::IsView View>
KOKKOS_FUNCTION void hadamard(const Member& member, const View& heads) {
  using namespace detail;
  using T = ElementOf<View>;
  static_assert(Block >= 2 && Block <= kWidestHadamard && (Block & (Block - 1)) == 0,
                "ropewalk: a block must be a power of two from 2 to 512");
  const Heads<View> all{heads};
  require(all.width() % Block == 0, "ropewalk::device::hadamard: the block does not divide a head");
  const std::uint32_t blocks = all.width() / Block;
  member.team_barrier();
  share_out(member, all.count() * blocks, [&](std::uint32_t i) {
    const auto head = all[i / blocks];
    const std::uint32_t first = i % blocks * Block;
    transform_block<T, 1, Block>(
        Block, hadamard_scale<Real<T>>(Block),
        [&](std::uint32_t channel) { return bits_at(head, first + channel); },
        [&](std::uint32_t channel, const Bits<T, 1>& bits) {
          set_bits(head, first + channel, bits);
        });
  });
  member.team_barrier();
}

template <std::uint32_t Block, detail::IsView View>
KOKKOS_FUNCTION void hadamard(const View& heads) {
  hadamard<Block>(detail::Alone{}, heads);
}

}  // namespace ropewalk::device
