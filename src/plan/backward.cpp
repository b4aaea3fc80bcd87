#include "plan/backward.hpp"

#include <algorithm>

namespace ropewalk::detail {
namespace {

std::int64_t bytes_of_a_row(const Backward& backward, int part, const WeightGradient& gradient) {
  const Tensor& tensor = backward.gradient(part);
  const std::int64_t size = backward.plan.type == Type::float64 ? sizeof(double) : sizeof(float);
  return gradient ? size * tensor.heads * tensor.head.width : 0;
}

}  // namespace

std::int64_t bytes_of_a_row(const Backward& backward) {
  std::int64_t bytes = 0;
  for (int part = 0; part < backward.parts(); ++part) {
    const auto& [weight, bias] = backward.weight_and_bias[part];
    bytes += bytes_of_a_row(backward, part, weight) + bytes_of_a_row(backward, part, bias);
  }
  return bytes;
}

std::int64_t rows_that_fit(const Backward& backward) {
  const std::int64_t bytes = bytes_of_a_row(backward);
  return bytes == 0 ? INT32_MAX : backward.workspace_bytes / bytes;
}

void use_pack(Backward& backward, int pack, Alignment alignment) {
  backward.plan.rotation.table_is_packable = table_is_packable(backward.plan, pack, alignment);
  for (int part = 0; part < backward.parts(); ++part) {
    backward.units[part] = Divisor(std::max(units_in(backward.gradient(part).head, pack), 1U));
  }
}

void place_partial_sums(Backward& backward,
                        const std::array<std::int64_t, Backward::kMaxParts>& rows) {
  char* next = static_cast<char*>(backward.workspace);
  for (int part = 0; part < backward.parts(); ++part) {
    auto& [weight, bias] = backward.weight_and_bias[part];
    for (WeightGradient* gradient : {&weight, &bias}) {
      if (!*gradient) continue;
      gradient->partial_sums = next;
      gradient->rows = rows[part];
      next += rows[part] * bytes_of_a_row(backward, part, *gradient);
    }
  }
}

}  // namespace ropewalk::detail
