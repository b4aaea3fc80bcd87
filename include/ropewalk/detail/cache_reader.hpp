#pragma once

#include <cstdint>
#include <cstring>

#include "ropewalk/detail/cache_side.hpp"

// From one head of a CacheSide to packs of T, in any layout and encoding.
namespace ropewalk::detail {

/// The scale that the caller gave for a head.
ROPEWALK_FUNCTION float given_scale(const CacheSide& side, std::uint32_t head) {
  const auto& scales = side.encoding.scales;
  return scales.data == nullptr ? side.encoding.scale : *scales.from(head).data;
}

/// Calls visit(the head), which refers to a copy of the groups. With a reference into a kernel's
/// arguments, nvcc would have each thread copy them all.
template <class Visit>
ROPEWALK_FUNCTION void visit_groups(const CacheSide& side, const BasicSlot<std::int64_t>& slot,
                                    std::uint32_t head, const Visit& visit) {
  const Groups<> groups = side.groups;
  visit(GroupedHead<std::int64_t, false>(groups, groups.rule, side.elements.as<std::uint8_t>(),
                                         slot, head, given_scale(side, head)),
        groups.rule);
}

/// Calls visit(fetch, decode). fetch(c) starts to load the N channels from c on, and decode() waits
/// for them and gives their values. N is at most the side's widest_pack.
template <class T, int N, class Visit>
ROPEWALK_FUNCTION void visit_reader(const CacheSide& side, const BasicSlot<std::int64_t>& slot,
                                    std::uint32_t head, const Visit& visit) {
  if (side.groups) {
    return visit_groups(side, slot, head,
                        [&](const auto& stored, const GroupRule& rule) ROPEWALK_INLINED {
                          visit([&](std::uint32_t channel)
                                    ROPEWALK_INLINED { return stored.template fetch<N>(channel); },
                                [&](const StoredPack<N>& pack)
                                    ROPEWALK_INLINED { return pack.template decode<T>(rule); });
                        });
  }
  const auto fetcher_of = [&]<class E>(E /*stored*/) ROPEWALK_INLINED {
    const auto pages = side.elements.as<const E>();
    return [pages, row = pages.head_at(slot, head)](std::uint32_t channel) ROPEWALK_INLINED {
      const auto place = pages.from(row, channel);
      if (ROPEWALK_RARELY(N > 1 && !place.has_contiguous_rows())) return load_elements<N>(place);
      return arch::load<Bits<E, N>>(place.data, false);
    };
  };
  const Type format = side.encoding.format;
  if (format == Type::none)
    return visit(fetcher_of(T{}), [](const Bits<T, N>& pack) { return pack; });
  const float scale = given_scale(side, head);
  visit_stored<T>(format, [&]<class Stored>(Stored stored) ROPEWALK_INLINED {
    visit(fetcher_of(stored), [&](const Bits<Stored, N>& pack) ROPEWALK_INLINED {
      return decode<T, N>(stored, {pack, pack}, format, scale).first;
    });
  });
}

/// The N channels from `first` on, for a thread of a GPU.
template <class T, int N>
ROPEWALK_FUNCTION Bits<T, N> read_channels(const CacheSide& side,
                                           const BasicSlot<std::int64_t>& slot, std::uint32_t head,
                                           std::uint32_t first) {
  constexpr int pack = N < 8 ? N : 8;
  if (ROPEWALK_RARELY(side.widest_pack < pack)) {
    Elements<Bits<T, 1>, N> values{};
    visit_reader<T, 1>(side, slot, head,
                       [&](const auto& fetch, const auto& decode) ROPEWALK_INLINED {
                         ROPEWALK_NO_UNROLL
                         for (std::uint32_t channel = first; channel < first + N; ++channel) {
                           // They move up, since an index that varies would take them out of the
                           // registers.
                           ROPEWALK_UNROLL
                           for (int i = 1; i < N; ++i) values.at[i - 1] = values.at[i];
                           values.at[N - 1] = decode(fetch(channel));
                         }
                       });
    return bit_cast<Bits<T, N>>(values);
  }
  Elements<Bits<T, pack>, N / pack> values;
  visit_reader<T, pack>(
      side, slot, head, [&](const auto& fetch, const auto& decode) ROPEWALK_INLINED {
        Elements<decltype(fetch(first)), N / pack> fetched;
        repeat<N / pack>([&](int i) ROPEWALK_INLINED { fetched.at[i] = fetch(first + i * pack); });
        repeat<N / pack>([&](int i) ROPEWALK_INLINED { values.at[i] = decode(fetched.at[i]); });
      });
  return bit_cast<Bits<T, N>>(values);
}

/// The same for a CPU, of any `count`, into `to`.
template <class T>
ROPEWALK_FUNCTION void read_channels(const CacheSide& side, const BasicSlot<std::int64_t>& slot,
                                     std::uint32_t head, std::uint32_t first, std::uint32_t count,
                                     StridedView<T, 1> to) {
  if (!side.is_plain || !to.has_contiguous_rows())
    return side.read_on_cpu(side, slot, head, first, count, to.template as<void>());
  memcpy(static_cast<void*>(to.data), side.elements.head_at(slot, head).as<const T>().data + first,
         count * sizeof(T));
}

}  // namespace ropewalk::detail
