#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <vector>

#include "ropewalk/formats.hpp"
#include "support/numbers.hpp"

namespace ropewalk::test {

enum class Operation { rope, norm, write, gather, shift, rope_and_cache, concat_k, concat_q, mla };
enum class AngleKind { none, table, native_table, half_table, by_token, computed };
enum class PositionKind { ids, ragged, sectioned_axes, interleaved_axes };
enum class AdapterKind { none, by_index, by_row_offset };
enum class NormKind { none, unweighted, native_weight, float_weight, unit_offset };
enum class Order { nhd, hnd, x_packed, transposed };
enum class Sharing { none, per_page, per_pool, side_by_side };
enum class SlotKind { mapping, decode, prefill };
enum class ScaleKind { none, number, per_tensor, per_head, deepseek, deepseek_power_of_two };

/// How each tensor lies in memory. `mixed` draws one of the others for each.
enum class Layout { right, left, padded, misaligned, permuted, mixed };

enum class Defect {
  none,
  bad_indices,      ///< In some tokens; a Status collects them.
  loud_indices,     ///< The same without a Status.
  garbage_indices,  ///< Everywhere, so only the bounds of the outputs can be checked.
  wrong_tokens,
  overlap,
  no_memory,
};

/// Of the norms of q and k.
struct NormVariant {
  bool subtract_mean = false;
  bool has_bias = false;
  bool for_each_head = false;
  bool across_heads = false;
  bool after_rotation = false;
  bool has_sums = false;  ///< Other ranks have twice as many heads.
};

/// One call. The values depend on `seed`, and never on the members that follow it.
struct Scenario {
  Operation operation = Operation::rope;
  Kind kind = Kind::bfloat16;
  std::int64_t tokens = 7;
  std::int64_t q_heads = 6;
  std::int64_t kv_heads = 2;
  std::int64_t head_size = 64;    ///< For MLA, of the rope part.
  std::int64_t value_width = 64;  ///< For MLA, of the nope part and the latent.
  bool has_k = true;
  bool in_place = true;
  bool store_k = true;

  AngleKind angles = AngleKind::table;  ///< `none` is a layer without RoPE, or a plain concat.
  std::int64_t rotary_dim = 64;
  std::int64_t rotary_offset = 0;
  bool interleaved = false;
  bool inverse = false;
  PositionKind positions = PositionKind::ids;
  AdapterKind adapters = AdapterKind::none;
  NormKind q_norm = NormKind::none;
  NormKind k_norm = NormKind::none;
  NormKind v_norm = NormKind::none;
  NormVariant norm_variant{};
  bool scales_by_position = false;
  std::int64_t unrotated_q = 0;  ///< If not 0, the width of a q that does not rotate.
  std::int64_t hadamard = 0;     ///< The block for q and k.
  std::int64_t value_hadamard = 0;
  bool has_v_out = false;
  std::optional<GroupFormat> q_format{};  ///< Of q's output, in place of `fp8_output`.
  bool has_factors = false;

  SlotKind slots = SlotKind::mapping;
  std::int64_t page_size = 16;
  bool has_padding = false;
  Kind fp8 = Kind::e4m3;
  bool fp8_cache = false;
  bool half_cache = false;  ///< For float32, unless the cache is fp8.
  bool fp8_output = false;
  ScaleKind scales = ScaleKind::per_tensor;
  std::optional<GroupFormat> format{};  ///< Of the cache, in place of the members above.
  Defect defect = Defect::none;
  bool fills_with_nan = false;  ///< Its Status is Python's, where the GPU's kernels run.
  std::uint64_t seed = 1;

  Layout layout = Layout::right;
  int odd_one_out = -1;  ///< Tensor n / 2 has an odd address if n is even, or else odd strides.
  bool packed_qkv = false;
  Order key_order = Order::nhd;
  Order value_order = Order::nhd;
  Sharing sharing = Sharing::none;
  bool as_page_lists = false;  ///< In place of a block table.
  bool as_separate_calls = false;
  bool has_managed_views = false;  ///< For all that a call's arguments keep alive, on the host.

  [[nodiscard]] bool is_mla() const { return operation >= Operation::concat_k; }
  [[nodiscard]] bool is_concat() const { return is_mla() && operation != Operation::mla; }
  [[nodiscard]] bool shifts() const { return operation == Operation::shift; }
  [[nodiscard]] bool reads_cache() const { return operation == Operation::gather || shifts(); }
  [[nodiscard]] bool has_q() const { return operation != Operation::write && !reads_cache(); }
  [[nodiscard]] bool has_cache() const {
    return !has_q() || operation == Operation::rope_and_cache || operation == Operation::mla;
  }
  [[nodiscard]] bool rotates() const {
    return (has_q() || shifts()) && operation != Operation::norm && angles != AngleKind::none;
  }
  [[nodiscard]] bool has_keys_alone() const {
    return value_width == 0 && !is_mla() && defect == Defect::none && seed % 2 == 1;
  }
  [[nodiscard]] std::int64_t q_width() const { return unrotated_q != 0 ? unrotated_q : head_size; }
  [[nodiscard]] bool is_deepseek() const { return fp8_cache && scales >= ScaleKind::deepseek; }

  /// A 16-bit type that the activations do not have.
  [[nodiscard]] Kind half() const {
    if (size_of(kind) == 2) return kind == Kind::float16 ? Kind::bfloat16 : Kind::float16;
    return seed % 2 == 0 ? Kind::float16 : Kind::bfloat16;
  }
  [[nodiscard]] Kind table_kind() const {
    if (angles == AngleKind::half_table) return half();
    return angles == AngleKind::table ? Kind::float32 : kind;
  }
  [[nodiscard]] Kind cache_kind() const {
    if (format) return Kind::byte;
    if (fp8_cache) return fp8;
    return half_cache && kind == Kind::float32 ? half() : kind;
  }
};

Scenario random_scenario(std::uint64_t seed);

/// Each operation with each type, kind of cache, order of pages and layout. The rest is random, but
/// for heads that take the widest packs. Random calls alone reach such a corner too rarely.
std::vector<Scenario> crossed_scenarios();

/// The same values, laid out and called in another way.
Scenario rearranged(Scenario scenario);

std::ostream& operator<<(std::ostream& out, const Scenario& scenario);

}  // namespace ropewalk::test
