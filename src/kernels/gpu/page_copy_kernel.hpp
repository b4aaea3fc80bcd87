#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/gpu/tile_order.hpp"
#include "kernels/page_pair.hpp"

namespace ropewalk::detail {

/// A team takes a group of pairs, or with few pairs a slice of one. No team can wait for another,
/// so each first reads all the call's pairs, to see whether its own targets are free to write.
class PageCopyKernel {
  static constexpr std::uint32_t kThreads = kTileThreads;
  static constexpr std::uint32_t kMarks = 16 * kThreads;
  static constexpr int kLoadsAtOnce = 4;

 public:
  struct Scratch {
    PagePair pairs[kThreads];
    bool is_shared[kThreads];
    bool is_marked[kMarks];  ///< The team's targets, modulo kMarks: most pages need no search.
  };

  PageCopyKernel(const PageCopy& copy, const GpuSize& gpu) : copy_(copy) {
    std::int64_t most_bytes = 1;
    for (int i = 0; i < copy.array_count; ++i) {
      const PageRuns& runs = copy.arrays[i];
      const std::uint32_t word = word_of(runs);
      words_[i] = {word, Divisor(runs.bytes_in_a_page / word), Divisor(runs.bytes_in_a_run / word)};
      most_bytes = std::max<std::int64_t>(most_bytes, runs.bytes_in_a_page);
    }
    const std::int64_t resident = std::max<std::int64_t>(gpu.threads / kThreads, 1);
    // A group's words are counted in 31 bits, with room to round up.
    const std::int64_t largest_group = std::min<std::int64_t>(kThreads, (1 << 30) / most_bytes);
    group_ = std::min((copy.pairs - 1) / resident + 1, largest_group);
    const std::int64_t groups = (copy.pairs - 1) / group_ + 1;
    const std::int64_t useful = group_ * most_bytes / (kLoadsAtOnce * kThreads * 16);
    slices_ = Divisor(std::max<std::int64_t>(std::min(resident / groups, useful), 1));
    teams_ = groups * slices_.value();
  }

  [[nodiscard]] std::uint32_t teams() const { return teams_; }

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    const auto thread = static_cast<std::uint32_t>(member.team_rank());
    const auto [group, slice] = slices_.divide(member.league_rank());
    const std::int64_t first = std::int64_t{group} * group_;
    const std::uint32_t count = copy_.pairs - first < group_ ? copy_.pairs - first : group_;
    for (std::uint32_t mark = thread; mark < kMarks; mark += kThreads)
      scratch.is_marked[mark] = false;
    if (copy_.overlap != Overlap::off) arch::wait_for_kernel_before();

    const PagePair own = thread < count ? PagePair::at(copy_, first + thread) : PagePair::padding();
    scratch.pairs[thread] = own;
    scratch.is_shared[thread] = false;
    member.team_barrier();
    if (!own.is_padding()) scratch.is_marked[own.target % kMarks] = true;
    member.team_barrier();
    find_shared_targets(thread, first, count, scratch);
    member.team_barrier();
    if (const Fault fault = own.fault(copy_.pages, scratch.is_shared[thread])) {
      scratch.pairs[thread] = PagePair::padding();
      if (slice == 0) report(copy_.status, first + thread, fault);
    }
    member.team_barrier();

    const std::uint32_t start = slice * kLoadsAtOnce * kThreads + thread;
    for (int i = 0; i < copy_.array_count; ++i) {
      if (words_[i].bytes == 16) copy_words<16>(i, start, count, scratch);
      if (words_[i].bytes == 4) copy_words<4>(i, start, count, scratch);
      if (words_[i].bytes == 1) copy_words<1>(i, start, count, scratch);
    }
  }

 private:
  /// What one access moves of an array.
  struct Words {
    std::uint32_t bytes;
    Divisor in_a_page;
    Divisor in_a_run;
  };

  static std::uint32_t word_of(const PageRuns& runs) {
    std::int64_t all =
        reinterpret_cast<std::intptr_t>(runs.data) | runs.page_stride | runs.bytes_in_a_run;
    for (const std::int64_t stride : runs.byte_strides) all |= stride;
    return all % 16 == 0 ? 16 : (all % 4 == 0 ? 4 : 1);
  }

  ROPEWALK_FUNCTION void find_shared_targets(std::uint32_t thread, std::int64_t first,
                                             std::uint32_t count, Scratch& scratch) const {
    for (std::int64_t number = thread; number < copy_.pairs; number += kThreads) {
      const auto [source, target] = PagePair::at(copy_, number);
      if (target < 0 || !(scratch.is_marked[source % kMarks] || scratch.is_marked[target % kMarks]))
        continue;
      for (std::uint32_t i = 0; i < count; ++i) {
        const std::int64_t written = scratch.pairs[i].target;
        if (written == source || (written == target && first + i != number))
          scratch.is_shared[i] = true;
      }
    }
  }

  /// Words are counted through the pages of the team's `count` pairs.
  template <int Bytes>
  ROPEWALK_FUNCTION void copy_words(int array, std::uint32_t start, std::uint32_t count,
                                    const Scratch& scratch) const {
    using Word = Bits<std::uint8_t, Bytes>;
    const PageRuns& runs = copy_.arrays[array];
    const Words& words = words_[array];
    const std::uint32_t end = count * words.in_a_page.value();
    for (std::uint32_t next = start; next < end;
         next += slices_.value() * kLoadsAtOnce * kThreads) {
      Elements<Word, kLoadsAtOnce> loaded{};
      Elements<char*, kLoadsAtOnce> targets{};
      repeat<kLoadsAtOnce>([&](int i) {
        const std::uint32_t word = next + i * kThreads;
        const auto [number, in_page] = words.in_a_page.divide(word);
        if (word >= end || scratch.pairs[number].is_padding()) return;
        const auto [run, in_run] = words.in_a_run.divide(in_page);
        char* const in_page_0 = runs.data + runs.offset_of(run) + in_run * Bytes;
        loaded.at[i] =
            arch::load<Word>(in_page_0 + scratch.pairs[number].source * runs.page_stride, false);
        targets.at[i] = in_page_0 + scratch.pairs[number].target * runs.page_stride;
      });
      repeat<kLoadsAtOnce>([&](int i) {
        if (targets.at[i] != nullptr) arch::store(targets.at[i], loaded.at[i], false);
      });
    }
  }

  PageCopy copy_;
  Words words_[PageCopy::kMaxArrays] = {};
  std::uint32_t group_;  ///< Pairs.
  Divisor slices_;
  std::uint32_t teams_;
};

}  // namespace ropewalk::detail
