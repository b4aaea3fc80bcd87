#pragma once

#include <algorithm>
#include <cstdint>

#include "arch/launch_bounds.hpp"
#include "kernels/gpu/gpu_size.hpp"
#include "kernels/page_pair.hpp"

namespace ropewalk::detail {

/// A team takes a group of pairs, or with few pairs a slice of one. No team can wait for another,
/// so each first reads all the call's pairs, to see whether its own targets are free to write.
/// The teams are as many as the GPU holds at once, so that takes time in step with the pairs.
class PageCopyKernel {
  static constexpr std::uint32_t kThreads = 256;
  static constexpr std::uint32_t kLargestGroup = 1024;
  static constexpr std::uint32_t kBucketBits = 11;
  static constexpr int kLoadsAtOnce = 4;

 public:
  static constexpr LaunchBounds kBounds{kThreads, 3};

  struct Scratch {
    Two<std::int32_t> pairs[kLargestGroup];  ///< Source and target. A source of -1 is skipped.
    std::uint16_t by_hash[kLargestGroup];  ///< The pairs' numbers, sorted by their targets' hashes.
    bool is_shared[kLargestGroup];         ///< Of the first pair that has each target.
    std::uint16_t first_rank[1 << kBucketBits];  ///< Where each bucket starts in by_hash.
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
    const std::int64_t largest_group =
        std::min<std::int64_t>(kLargestGroup, (1 << 30) / most_bytes);
    group_ = std::min((copy.pairs - 1) / resident + 1, largest_group);
    const std::int64_t groups = (copy.pairs - 1) / group_ + 1;
    const std::int64_t useful = group_ * most_bytes / (kLoadsAtOnce * kThreads * 16);
    slices_ = Divisor(std::max<std::int64_t>(std::min(resident / groups, useful), 1));
    teams_ = groups * slices_.value();
  }

  [[nodiscard]] League league() const { return {teams_, kThreads}; }

  template <class Member, class Report>
  ROPEWALK_FUNCTION void run(const Member& member, Scratch& scratch, const Report& report) const {
    const auto thread = static_cast<std::uint32_t>(member.team_rank());
    const auto [group, slice] = slices_.divide(member.league_rank());
    const std::int64_t first = std::int64_t{group} * group_;
    const std::uint32_t count = copy_.pairs - first < group_ ? copy_.pairs - first : group_;
    for (std::uint32_t bucket = thread; bucket < 1 << kBucketBits; bucket += kThreads)
      scratch.first_rank[bucket] = kLargestGroup;
    if (copy_.overlap != Overlap::off) arch::wait_for_kernel_before(false);

    for (std::uint32_t i = thread; i < count; i += kThreads) {
      PagePair own = PagePair::at(copy_, first + i);
      if (const Fault fault = own.fault(copy_.pages, false)) {
        if (slice == 0) report(copy_.status, first + i, fault);
        own = PagePair::padding();
      }
      scratch.pairs[i] = {static_cast<std::int32_t>(own.source),
                          static_cast<std::int32_t>(own.target)};
      scratch.is_shared[i] = false;
    }
    member.team_barrier();
    for (std::uint32_t i = thread; i < count; i += kThreads) index_target(i, count, scratch);
    member.team_barrier();
    find_shared_targets(thread, first, count, scratch);
    member.team_barrier();
    for (std::uint32_t i = thread; i < count; i += kThreads) {
      const std::int32_t target = scratch.pairs[i].second;
      if (target < 0 || !scratch.is_shared[writer_of(target, count, scratch)]) continue;
      scratch.pairs[i].first = -1;
      if (slice == 0) report(copy_.status, first + i, Fault{IndexKind::shared_target, target});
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

  /// Fibonacci hashing, which spreads pages of any stride, and gives no two the same hash.
  ROPEWALK_FUNCTION static std::uint32_t hash_of(std::int32_t page) {
    return static_cast<std::uint32_t>(page) * 2654435761U;
  }
  ROPEWALK_FUNCTION static std::uint32_t bucket_of(std::uint32_t hash) {
    return hash >> (32 - kBucketBits);
  }

  /// Sorts pair i in by counting those before it, which needs no atomics.
  ROPEWALK_FUNCTION static void index_target(std::uint32_t i, std::uint32_t count,
                                             Scratch& scratch) {
    const std::uint32_t hash = hash_of(scratch.pairs[i].second);
    std::uint32_t rank = 0;
    bool starts_bucket = true;
    for (std::uint32_t j = 0; j < count; ++j) {
      const std::uint32_t other = hash_of(scratch.pairs[j].second);
      const bool is_before = other < hash || (other == hash && j < i);
      rank += is_before ? 1 : 0;
      starts_bucket = starts_bucket && !(is_before && bucket_of(other) == bucket_of(hash));
    }
    scratch.by_hash[rank] = static_cast<std::uint16_t>(i);
    if (starts_bucket) scratch.first_rank[bucket_of(hash)] = static_cast<std::uint16_t>(rank);
  }

  /// The team's first pair that writes `page`, or else -1.
  ROPEWALK_FUNCTION static int writer_of(std::int32_t page, std::uint32_t count,
                                         const Scratch& scratch) {
    const std::uint32_t hash = hash_of(page);
    for (std::uint32_t rank = scratch.first_rank[bucket_of(hash)]; rank < count; ++rank) {
      const int pair = scratch.by_hash[rank];
      const std::uint32_t other = hash_of(scratch.pairs[pair].second);
      if (other >= hash) return other == hash ? pair : -1;
    }
    return -1;
  }

  ROPEWALK_FUNCTION void find_shared_targets(std::uint32_t thread, std::int64_t first,
                                             std::uint32_t count, Scratch& scratch) const {
    const auto find = [&](std::int64_t page) {
      return is_below(page, copy_.pages)
                 ? writer_of(static_cast<std::int32_t>(page), count, scratch)
                 : -1;
    };
    for (std::int64_t number = thread; number < copy_.pairs; number += kThreads) {
      const auto [source, target] = PagePair::at(copy_, number);
      if (const int pair = find(source); pair >= 0) scratch.is_shared[pair] = true;
      if (const int pair = find(target); pair >= 0 && first + pair != number)
        scratch.is_shared[pair] = true;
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
        if (word >= end) return;
        const auto [source, target] = scratch.pairs[number];
        if (source < 0) return;
        const auto [run, in_run] = words.in_a_run.divide(in_page);
        char* const in_page_0 = runs.data + runs.offset_of(run) + in_run * Bytes;
        loaded.at[i] = arch::load<Word>(in_page_0 + source * runs.page_stride, false);
        targets.at[i] = in_page_0 + target * runs.page_stride;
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
