#include "launch/host_streaming.hpp"

#include <cmath>

#include "plan/types.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ropewalk::detail {
namespace {

constexpr std::int64_t kLine = 64;
constexpr double kBytesThatStayCached = 16 << 20;
constexpr double kBytesBetweenFences = 128 << 10;

template <class... Strides>
bool is_whole_lines(const char* data, std::int64_t row_bytes, Strides... strides) {
  const std::int64_t all = ((reinterpret_cast<std::intptr_t>(data) | row_bytes) | ... | strides);
  return data != nullptr && all % kLine == 0;
}

bool stream_if_possible(Stream& stream, std::int64_t size, bool writes_cache) {
  Rows& target = stream.target;
  target.is_streamed =
      target.data != stream.source.data && target.channel_stride == size &&
      is_whole_lines(target.data, stream.width * size, target.token_stride, target.head_stride);

  CacheRows& cache = stream.cache;
  const std::int64_t stored = stream.encoding.fp8 == Type::none ? size : 1;
  cache.is_streamed = writes_cache && cache.channel_stride == stored &&
                      is_whole_lines(cache.data, cache.x.value() * stored, cache.page_stride,
                                     cache.offset_stride, cache.head_stride, cache.chunk_stride);
  return target.is_streamed || cache.is_streamed;
}

}  // namespace

std::int64_t choose_streaming(Plan& plan) {
  const double token_bytes = channels_of_a_token(plan) * static_cast<double>(size_of(plan.type));
  if (static_cast<double>(plan.tokens) * token_bytes < kBytesThatStayCached) return 0;
  bool streams = false;
  for (int i = 0; i < plan.stream_count; ++i) {
    streams |= stream_if_possible(plan.streams[i], size_of(plan.type), !plan.gathers);
  }
  return streams ? static_cast<std::int64_t>(std::ceil(kBytesBetweenFences / token_bytes)) : 0;
}

void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace ropewalk::detail
