// Offsets and counts past 2^31 and 2^32.
#include <sys/mman.h>

#include <memory>

#include "support/views.hpp"

namespace ropewalk::test {
namespace {

using testing::Each;

/// Zeros. On the host only the pages that are touched take memory.
template <class T, class Exec>
std::shared_ptr<T> sparse_memory(std::size_t count) {
  if constexpr (kIsHost<Exec>) {
    void* start = mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    return {static_cast<T*>(start), [=](T*) { munmap(start, count * sizeof(T)); }};
  } else {
    const Dense<T*, Exec> view("large", count);
    return {view.data(), [view](T*) {}};
  }
}

template <class Exec>
std::int64_t count_of(const std::uint8_t* bytes, std::int64_t size, std::uint8_t value) {
  std::int64_t count = 0;
  Kokkos::parallel_reduce(
      Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>>(0, size),
      KOKKOS_LAMBDA(std::int64_t i, std::int64_t & sum) { sum += bytes[i] == value ? 1 : 0; },
      count);
  return count;
}

ROPEWALK_SPACE_SUITE(Large);

TYPED_TEST(Large, AnyStrideMayPass32Bits) {
  const TypeParam exec;
  constexpr std::size_t huge = (std::size_t{1} << 32) + 64;
  const auto memory = sparse_memory<float16, TypeParam>(huge + 256);
  const auto input = filled<float16***, TypeParam>({1, 2, 3, 4, 5, 6, 7}, 2, 2, 16);
  const auto table = make_table(exec, make_frequencies(16, 100), 4);
  const auto positions = indices<TypeParam>({1, 3});
  const Dense<float16***, TypeParam> expected("expected", 2, 2, 16);
  const Dense<float16***, TypeParam> found("found", 2, 2, 16);
  apply_rope(exec, into(expected, input), table_angles(table, positions));
  for (const auto& layout :
       {Kokkos::LayoutStride(2, huge, 2, 16, 16, 1), Kokkos::LayoutStride(2, 16, 2, huge, 16, 1),
        Kokkos::LayoutStride(2, 1, 2, 2, 16, huge / 15)}) {
    const Kokkos::View<float16***, Kokkos::LayoutStride, TypeParam> q(memory.get(), layout);
    concat_mla_q(exec, q, input, Dense<float16***, TypeParam>("none", 2, 2, 0));
    apply_rope(exec, q, table_angles(table, positions));
    for (std::size_t i = 0; i < found.size(); ++i) {
      const std::size_t offset =
          i / 32 * q.stride(0) + i / 16 % 2 * q.stride(1) + i % 16 * q.stride(2);
      Kokkos::deep_copy(Dense<float16*, TypeParam>(found.data() + i, 1),
                        Dense<float16*, TypeParam>(memory.get() + offset, 1));
    }
    EXPECT_EQ(values_of(found), values_of(expected));
  }
}

TYPED_TEST(Large, Int32SlotsReachTheEndOfACacheOver2GiB) {
  constexpr std::int64_t rows = 3'800'000;
  const auto memory = sparse_memory<std::uint8_t, TypeParam>(rows * 576);
  const Dense<std::uint8_t***, TypeParam> entries(memory.get(), rows / 64, 64, 576);
  const std::vector<std::int64_t> slots{0, 3'728'270, 3'728'271, rows - 1};
  write_kv_cache(TypeParam(), filled<std::uint8_t***, TypeParam>({7}, 4, 1, 64),
                 filled<std::uint8_t***, TypeParam>({7}, 4, 1, 512), mla_cache(entries, 512),
                 slot_mapping(indices<TypeParam, std::int32_t>(slots)));
  for (const std::int64_t slot : slots) {
    EXPECT_EQ(count_of<TypeParam>(memory.get() + slot * 576, 576, 7), 576) << slot;
  }
  for (const std::int64_t slot : {std::int64_t{1}, slots[1] - 1, slots[2] + 1, rows - 2}) {
    EXPECT_EQ(count_of<TypeParam>(memory.get() + slot * 576, 576, 0), 576) << slot;
  }
}

TYPED_TEST(Large, SlotsAndLengthsMayPass31Bits) {
  constexpr std::int64_t page_size = 1'000'003, pages = 2150, slots = pages * page_size;
  const auto memory = sparse_memory<std::uint8_t, TypeParam>(2 * slots);
  const auto cache =
      mla_cache(Dense<std::uint8_t***, TypeParam>(memory.get(), pages, page_size, 2), 1);
  const auto seven = filled<std::uint8_t***, TypeParam>({7}, 1, 1, 1);
  const auto last_page = filled<int**, TypeParam>({pages - 1}, 1, pages);
  write_kv_cache(TypeParam(), seven, seven, cache, slot_mapping(indices<TypeParam>({slots - 9})));
  write_kv_cache(TypeParam(), seven, seven, cache,
                 block_table(last_page, indices<TypeParam>({slots - 2})));
  for (const std::int64_t slot : {slots - 9, slots - 3}) {
    EXPECT_EQ(count_of<TypeParam>(memory.get() + 2 * slot, 2, 7), 2) << slot;
  }
  EXPECT_EQ(count_of<TypeParam>(memory.get() + 2 * (slots - 20), 40, 7), 4);
}

TYPED_TEST(Large, VeryManyHeadsOrChannels) {
  for (const auto& [heads, width] : {std::pair(200'000, 2), std::pair(1, 2'000'000)}) {
    const auto q = filled<float***, TypeParam>({-3}, 2, heads, width);
    apply_rope(TypeParam(), q,
               token_angles(filled<float**, TypeParam>({2}, 2, width / 2),
                            filled<float**, TypeParam>({0}, 2, width / 2)));
    EXPECT_THAT(values_of(q), Each(-6));
  }
}

TYPED_TEST(Large, MoreThan2To32WorkItems) {
  if (!is_exhaustive<TypeParam>()) {
    GTEST_SKIP() << "this takes minutes on a CPU; set ROPEWALK_EXHAUSTIVE=1";
  }
  constexpr std::size_t tokens =
      (std::size_t{1} << 31) + 5;  // An extent has 32 bits in Kokkos 4.7.
  using Strided = Kokkos::View<std::uint8_t***, Kokkos::LayoutStride, TypeParam>;
  const auto memory = sparse_memory<std::uint8_t, TypeParam>(2 * tokens + 1);
  const auto nine = filled<std::uint8_t*, TypeParam>({9}, 1);
  concat_mla_k(TypeParam(), Dense<std::uint8_t***, TypeParam>(memory.get(), tokens, 2, 1),
               Strided(nine.data(), Kokkos::LayoutStride(tokens, 0, 2, 0, 1, 1)),
               Strided(nine.data(), Kokkos::LayoutStride(tokens, 0, 1, 1, 0, 1)));
  EXPECT_EQ(count_of<TypeParam>(memory.get(), 2 * tokens + 1, 9),
            static_cast<std::int64_t>(2 * tokens));
}

}  // namespace
}  // namespace ropewalk::test
