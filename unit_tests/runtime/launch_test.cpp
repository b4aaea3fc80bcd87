// A call enqueues one labelled kernel on its instance, and does nothing else.
#include <thread>

#include "support/every_call.hpp"

namespace ropewalk::test {
namespace {

namespace tools = Kokkos::Tools::Experimental;

/// What Kokkos Tools sees while `action` runs.
std::vector<std::string> events_of(const std::function<void()>& action) {
  static std::vector<std::string> events;
  events.clear();
  const auto saved = tools::get_callbacks();
  tools::set_begin_parallel_for_callback(
      [](const char* label, std::uint32_t instance, std::uint64_t*) {
        events.push_back(label + (" on " + std::to_string(instance)));
      });
  tools::set_begin_parallel_reduce_callback(
      [](const char*, std::uint32_t, std::uint64_t*) { events.emplace_back("a reduction"); });
  tools::set_begin_fence_callback(
      [](const char* label, std::uint32_t, std::uint64_t*) { events.emplace_back(label); });
  // Kokkos reports an allocation of no bytes for each launch of teams.
  tools::set_allocate_data_callback([](auto, const char*, const void*, std::uint64_t bytes) {
    if (bytes > 0) events.emplace_back("an allocation");
  });
  tools::set_begin_deep_copy_callback([](auto, const char*, const void*, auto, const char*,
                                         const void*,
                                         std::uint64_t) { events.emplace_back("a copy"); });
  action();
  tools::set_callbacks(saved);
  return events;
}

template <class Exec>
std::vector<Exec> separate_instances([[maybe_unused]] int count) {
#if KOKKOS_VERSION >= 40300
  // OpenMP can only be split among its threads, and Threads not at all.
  const bool is_split = !kIsHost<Exec> || std::string(Exec::name()) == "Serial" ||
                        (std::string(Exec::name()) == "OpenMP" && Exec().concurrency() >= count);
  if (is_split) return Kokkos::Experimental::partition_space(Exec(), std::vector<int>(count, 1));
#endif
  return {Exec()};
}

ROPEWALK_SPACE_SUITE(Launch);

TYPED_TEST(Launch, IsOneLabelledKernelOnTheGivenInstance) {
  const TypeParam exec = separate_instances<TypeParam>(2).back();
  const EveryCall<TypeParam> calls;
  warm_up(exec);
  for (const auto& [label, call] : calls.on(exec)) {
    std::vector<testing::Matcher<std::string>> expected{label + " on " +
                                                        std::to_string(tools::device_id(exec))};
    // There a kernel takes at most two tensors.
    if (std::string(TypeParam::name()) == "SYCL" && label.starts_with("ropewalk::rope_and_cache"))
      expected.push_back(expected.front());
    // That backend ends every parallel_for with a fence of its own.
    if (std::string(TypeParam::name()) == "Threads")
      expected.emplace_back(testing::HasSubstr("ThreadsInternal::fence"));
    EXPECT_THAT(events_of(call), testing::ElementsAreArray(expected));
  }
  exec.fence();
}

TYPED_TEST(Launch, AFenceWouldBeSeen) {
  if (KOKKOS_VERSION < 30700) GTEST_SKIP() << "this Kokkos does not report fences to tools";
  EXPECT_THAT(events_of([] { TypeParam().fence(); }), testing::Not(testing::IsEmpty()));
}

TYPED_TEST(Launch, HostThreadsCanShareTheLibrary) {
  const std::vector<TypeParam> instances =
      separate_instances<TypeParam>(kIsHost<TypeParam> ? 2 : 6);
  if (instances.size() == 1) GTEST_SKIP() << "this execution space has only one instance here";
  const std::vector<EveryCall<TypeParam>> calls(instances.size() + 1);
  const auto repeat = [&](std::size_t which, const TypeParam& exec) {
    for (int i = 0; i < 300; ++i) calls[which].run(exec);
    exec.fence();
  };
  std::vector<std::thread> threads;
  for (std::size_t i = 0; i < instances.size(); ++i)
    threads.emplace_back(repeat, i, std::cref(instances[i]));
  for (std::thread& thread : threads) thread.join();
  repeat(instances.size(), TypeParam());
  for (const auto& each : calls) EXPECT_EQ(each.contents(), calls.back().contents());
}

}  // namespace
}  // namespace ropewalk::test
