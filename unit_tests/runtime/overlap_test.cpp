// Overlapped launches must give the bits of ordinary ones, whatever their neighbours in a graph do.
#include "support/views.hpp"

#ifdef KOKKOS_ENABLE_CUDA
#include "arch/launch.hpp"
#include "ropewalk/detail/arch/arch.hpp"
#endif

namespace ropewalk::test {
namespace {

ROPEWALK_SPACE_SUITE(OverlapOption);

TYPED_TEST(OverlapOption, OutsideAGraphEverySettingGivesTheSameBits) {
  const auto table = make_table(TypeParam(), make_frequencies(16, 100), 8);
  const auto positions = indices<TypeParam>({3, 6});
  const auto result_with = [&](Overlap overlap) {
    const auto q = filled<float***, TypeParam>({1, -2, 3}, 2, 1, 16);
    const Dense<float***, TypeParam> whole("whole", 2, 1, 32);
    apply_rms_norm(TypeParam(), q, RmsNorm{}, {.overlap = overlap});
    apply_rope(TypeParam(), q, table_angles(table, positions), {.overlap = overlap});
    concat_mla_q(TypeParam(), whole, q, q, {.overlap = overlap});
    return values_of(whole);
  };
  EXPECT_EQ(result_with(Overlap::on), result_with(Overlap::off));
  EXPECT_EQ(result_with(Overlap::early_loads), result_with(Overlap::off));
  EXPECT_THROW(result_with(Overlap{3}), Error);
}

#if defined(KOKKOS_ENABLE_CUDA) && CUDART_VERSION >= 13000
using Kokkos::Cuda;

constexpr int kReplays = 2000;
constexpr int kRows = 4096;  // Of the table, and slots of the cache.

/// What stands between the slow kernel and the call.
enum class Between { nothing, a_memcpy, a_second_stream, a_call_of_no_tokens };

struct Setting {
  const char* name;
  int tokens = 5;
  int width = 128;
  bool is_layout_left = false;
  bool gathers = false;
  bool has_bad_indices = false;
  bool neighbours_overlap = true;  ///< They then let the next kernel start at once.
  Between between = Between::nothing;
};

/// Everything that a call reads or writes.
struct Operands {
  using Rows = Kokkos::View<bfloat16***, Kokkos::LayoutStride, Cuda>;

  Setting setting;
  std::size_t token_count = setting.tokens;
  std::size_t head_size = setting.width;
  Dense<bfloat16**, Cuda> qkv{"qkv", 3, token_count * 4 * head_size};
  Dense<bfloat16*****, Cuda> pages{"pages", 2, kRows / 16, 16, 4, head_size};
  Dense<int*, Cuda> positions{"positions", token_count};
  Dense<int*, Cuda> slots{"slots", token_count};
  Dense<float*, Cuda> weights{"weights", head_size};
  Dense<int, Cuda> round{"round"};
  Dense<std::uint64_t*, Cuda> checksums{"checksums", kReplays + 1};

  [[nodiscard]] Rows rows(int which, int tokens) const {
    const int all = setting.tokens, width = setting.width;
    return Rows{qkv.data() + which * qkv.extent(1),
                setting.is_layout_left
                    ? Kokkos::LayoutStride(tokens, 1, 4, all, width, 4 * all)
                    : Kokkos::LayoutStride(tokens, 4 * width, 4, width, width, 1)};
  }

  KOKKOS_FUNCTION bfloat16& cached(int i) const {
    const int token = i / (4 * setting.width), slot = slots(token % setting.tokens) % kRows;
    return pages(token / setting.tokens, slot / 16, slot % 16, i / setting.width % 4,
                 i % setting.width);
  }
};

/// Dawdles, and then writes new inputs. A call that does not wait for it reads the last round's.
struct SlowWriter {
  Operands x;
  bool writes_indices;

  KOKKOS_FUNCTION void operator()(int i) const {
    if (x.setting.neighbours_overlap) detail::arch::wait_for_kernel_before(true);
    // A large kernel's successor can only start beside its last threads.
    [[maybe_unused]] const bool dawdles = i < 4096 || i + 4096U >= x.qkv.size();
    KOKKOS_IF_ON_DEVICE(
        (for (const auto start = clock64(); dawdles && clock64() - start < 40'000;){}))
    const int round = x.round();
    x.qkv.data()[i] = static_cast<float>((i + 7 * round) % 61 - 30);
    if (x.setting.gathers) x.pages.data()[i % x.pages.size()] = static_cast<float>(round % 61);
    if (!writes_indices) return;
    if (i < x.setting.width) x.weights(i) = static_cast<float>((i + round) % 5);
    if (i >= x.setting.tokens) return;
    const bool is_bad = x.setting.has_bad_indices && (i + round) % 3 == 0;
    x.positions(i) = (i + 3 * round) % kRows;
    x.slots(i) = x.setting.gathers ? (i + round % 3) % kRows
                                   : (i + 11 * round) % kRows + (is_bad ? kRows : 0);
  }
};

struct Reader {
  Operands x;

  KOKKOS_FUNCTION void operator()(int i) const {
    if (x.setting.neighbours_overlap) detail::arch::wait_for_kernel_before(true);
    if (i % 61 != 0) return;
    const auto bits_of = [](bfloat16 value) -> std::uint64_t {
      return detail::bit_cast<std::uint16_t>(value);
    };
    const std::uint64_t cached = bits_of(x.cached(i % (2 * x.qkv.extent_int(1))));
    Kokkos::atomic_add(&x.checksums(x.round()),
                       (bits_of(x.qkv.data()[i]) + (cached << 16)) * (2 * i + 1));
  }
};

struct NextRound {
  Dense<int, Cuda> round;

  KOKKOS_FUNCTION void operator()(int /*item*/) const { ++round(); }
};

int overlapped_edges_of(cudaGraph_t graph) {
  std::size_t count = 16;
  cudaGraphNode_t from[16], to[16];
  cudaGraphEdgeData edges[16];
  EXPECT_EQ(cudaGraphGetEdges(graph, from, to, edges, &count), cudaSuccess);
  return std::count_if(edges, edges + count, [](const cudaGraphEdgeData& edge) {
    return edge.type == cudaGraphDependencyTypeProgrammatic;
  });
}

struct Outcome {
  std::vector<std::uint64_t> checksums;
  std::int64_t bad_tokens;
  int overlapped_edges;
};

/// `keeps_promise` leaves the indices and the weights as the first round wrote them.
Outcome replay(const Setting& setting, Overlap overlap, bool keeps_promise) {
  const auto [exec, beside] = Kokkos::Experimental::partition_space(Cuda(), 1, 1);
  const Operands x{setting};
  const auto table = make_table(exec, make_frequencies(64, 100), kRows);
  const Dense<int*, Cuda> spare("spare", 2);
  Status status;
  Kokkos::fence();

  const auto launch = [](const Cuda& on, int items, const auto& functor) {
    using Hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;
    Kokkos::parallel_for(Kokkos::RangePolicy<Cuda, Hint>(on, 0, items), functor);
  };
  const auto call = [&, exec = exec](int tokens) {
    const auto side = [&](int i) {
      return nhd_pages(
          Kokkos::subview(x.pages, i, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL));
    };
    const auto cache = paged_cache(side(0), side(1));
    const auto slots = slot_mapping(Kokkos::subview(x.slots, std::pair(0, tokens)));
    const auto angles = table_angles(table, Kokkos::subview(x.positions, std::pair(0, tokens)));
    if (setting.gathers) {
      return gather_kv_cache(exec, x.rows(1, tokens), x.rows(2, tokens), cache, slots,
                             {&status, overlap});
    }
    rope_and_cache(exec, x.rows(0, tokens), x.rows(1, tokens), x.rows(2, tokens), angles, cache,
                   slots, {.q_norm = RmsNorm{x.weights}, .status = &status, .overlap = overlap});
  };
  cudaEvent_t event{};
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  const auto follow = [&](const Cuda& waiting, const Cuda& other) {
    cudaEventRecord(event, other.cuda_stream());
    cudaStreamWaitEvent(waiting.cuda_stream(), event);
  };
  const auto step = [&, exec = exec, beside = beside](bool writes_indices) {
    const int elements = static_cast<int>(x.qkv.size());
    const bool forks = setting.between == Between::a_second_stream;
    if (forks) {
      follow(beside, exec);
      launch(exec, 1, NextRound{Dense<int, Cuda>(spare.data())});
    }
    launch(forks ? beside : exec, elements, SlowWriter{x, writes_indices});
    if (forks) follow(exec, beside);
    if (setting.between == Between::a_memcpy) {
      cudaMemcpyAsync(spare.data(), spare.data() + 1, sizeof(int), cudaMemcpyDefault,
                      exec.cuda_stream());
    }
    if (setting.between == Between::a_call_of_no_tokens) call(0);
    call(setting.tokens);
    if (setting.neighbours_overlap) {
      detail::cuda::launch_overlapped(exec, [&] { launch(exec, elements, Reader{x}); });
    } else {
      launch(exec, elements, Reader{x});
    }
    launch(exec, 1, NextRound{x.round});
  };

  step(true);
  cudaGraph_t graph{};
  cudaGraphExec_t replayable{};
  cudaStreamBeginCapture(exec.cuda_stream(), cudaStreamCaptureModeGlobal);
  step(!keeps_promise);
  EXPECT_EQ(cudaStreamEndCapture(exec.cuda_stream(), &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphInstantiate(&replayable, graph), cudaSuccess);
  for (int i = 0; i < kReplays; ++i) cudaGraphLaunch(replayable, exec.cuda_stream());
  const std::int64_t bad_tokens = status.take(exec).count;
  const Outcome outcome{elements_of(x.checksums), bad_tokens, overlapped_edges_of(graph)};
  cudaGraphExecDestroy(replayable);
  cudaGraphDestroy(graph);
  cudaEventDestroy(event);
  return outcome;
}

struct CudaOverlap : testing::TestWithParam<Setting> {
  void SetUp() override {
    if (!detail::cuda::kernels_can_wait(Kokkos::Cuda())) GTEST_SKIP() << "the overlap needs sm_90";
  }
};

TEST_P(CudaOverlap, ReplaysHaveTheBitsOfOrdinaryLaunches) {
  const Setting& setting = GetParam();
  const bool follows_one_kernel =
      setting.between == Between::nothing || setting.between == Between::a_call_of_no_tokens;
  for (const Overlap overlap : {Overlap::on, Overlap::early_loads}) {
    const Outcome ordinary = replay(setting, Overlap::off, overlap == Overlap::early_loads);
    const Outcome overlapped = replay(setting, overlap, overlap == Overlap::early_loads);
    EXPECT_NE(ordinary.checksums[1], ordinary.checksums[2]);
    EXPECT_TRUE(overlapped.checksums == ordinary.checksums) << "overlap " << int(overlap);
    EXPECT_EQ(overlapped.bad_tokens, ordinary.bad_tokens);
    EXPECT_EQ(ordinary.bad_tokens > 0, setting.has_bad_indices);
    EXPECT_EQ(overlapped.overlapped_edges - ordinary.overlapped_edges, follows_one_kernel ? 1 : 0);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , CudaOverlap,
    testing::Values(Setting{"Decode"}, Setting{.name = "Prefill", .tokens = 2000},
                    Setting{.name = "Tiles", .is_layout_left = true},
                    Setting{.name = "Teams", .width = 1024},
                    Setting{.name = "LoopingTeams", .width = 100},
                    Setting{.name = "Gather", .gathers = true},
                    Setting{.name = "BadIndices", .has_bad_indices = true},
                    Setting{.name = "OrdinaryNeighbours", .neighbours_overlap = false},
                    Setting{.name = "AfterAMemcpy", .between = Between::a_memcpy},
                    Setting{.name = "AfterTwoStreams", .between = Between::a_second_stream},
                    Setting{.name = "AfterNoTokens", .between = Between::a_call_of_no_tokens}),
    [](const auto& given) { return std::string(given.param.name); });

// Shows that the kernels above do run side by side, so that a missing wait would be noticed.
TEST(CudaEarlyLoads, ABrokenPromiseChangesTheResult) {
  if (!detail::cuda::kernels_can_wait(Kokkos::Cuda())) GTEST_SKIP() << "the overlap needs sm_90";
  EXPECT_FALSE(replay({"Decode"}, Overlap::early_loads, false).checksums ==
               replay({"Decode"}, Overlap::off, false).checksums);
}

/// Reads a cached token before it waits, as some attention kernels read a sequence's old pages.
struct EagerReader {
  const volatile float* cached;
  float* seen;

  KOKKOS_FUNCTION void operator()(int /*item*/) const {
    *seen = *cached;
    detail::arch::wait_for_kernel_before(false);
  }
};

TEST(CudaEagerReader, SeesWhatACallChangedInTheCache) {
  if (!detail::cuda::kernels_can_wait(Kokkos::Cuda())) GTEST_SKIP() << "the overlap needs sm_90";
  const auto [exec, unused] = Kokkos::Experimental::partition_space(Cuda(), 1, 1);
  const Dense<float****, Cuda> keys("keys", 2, 16, 8, 128);
  const auto cache = paged_cache(nhd_pages(keys));
  const auto k = filled<float***, Cuda>({5}, 1, 8, 128);
  const auto last_slot = slot_mapping(indices<Cuda>({31}));
  const auto angles =
      computed_angles(make_phase_steps(exec, make_frequencies(128, 2)), indices<Cuda>({1}));
  const auto first = indices<Cuda>({0}), second = indices<Cuda>({1});
  const auto initial = filled<float****, Cuda>({1, 2, 3}, 2, 16, 8, 128);
  const Dense<float*, Cuda> seen("seen", 1), flush("flush", 1 << 25);
  const auto read = [&, exec = exec] {
    using Hint = Kokkos::Experimental::WorkItemProperty::HintLightWeight_t;
    Kokkos::parallel_for(Kokkos::RangePolicy<Cuda, Hint>(exec, 0, 1),
                         EagerReader{keys.data() + keys.size() - 1, seen.data()});
  };
  read();
  warm_up(exec);
  for (int call = 0; call < 3; ++call) {
    cudaGraph_t graph{};
    cudaGraphExec_t replayable{};
    cudaStreamBeginCapture(exec.cuda_stream(), cudaStreamCaptureModeGlobal);
    Kokkos::deep_copy(exec, keys, initial);
    // It pushes the call's inputs out of the L2, which leaves the reader time to be early.
    apply_rms_norm(exec, Dense<float***, Cuda>(flush.data(), 1 << 18, 1, 128), RmsNorm{});
    if (call == 0) copy_pages(exec, cache, first, second);
    if (call == 1) shift_keys(exec, angles, cache, last_slot);
    if (call == 2) write_kv_cache(exec, k, cache, last_slot);
    detail::cuda::launch_overlapped(exec, read);
    ASSERT_EQ(cudaStreamEndCapture(exec.cuda_stream(), &graph), cudaSuccess);
    EXPECT_EQ(overlapped_edges_of(graph), 2);
    ASSERT_EQ(cudaGraphInstantiate(&replayable, graph), cudaSuccess);
    for (int replay = 0; replay < 50; ++replay) {
      cudaGraphLaunch(replayable, exec.cuda_stream());
      exec.fence();
      ASSERT_NE(values_of(keys).back(), values_of(initial).back());
      ASSERT_EQ(values_of(seen)[0], values_of(keys).back()) << "call " << call;
    }
    cudaGraphExecDestroy(replayable);
    cudaGraphDestroy(graph);
  }
}
#else
TEST(CudaOverlap, Replays) { GTEST_SKIP() << "these need a Kokkos for CUDA 13"; }
#endif

}  // namespace
}  // namespace ropewalk::test
