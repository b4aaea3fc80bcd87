#pragma once

#include <optional>
#include <ropewalk/ropewalk.hpp>
#include <type_traits>

#include "support/managed_copies.hpp"
#include "support/problem.hpp"
#include "support/spaces.hpp"

namespace ropewalk::test {

/// A Problem's tensors as Views, and as the library's arguments.
template <class Exec, class T>
class Arguments {
 public:
  explicit Arguments(const Problem& problem) : p_(problem), s_(problem.scenario) {}

  /// Once the calls have run.
  void write_back() { managed_.write_back(); }

  using Space = typename Exec::memory_space;

  template <class Data>
  static auto unmanaged(const Tensor& tensor) {
    using View = Kokkos::View<Data, Kokkos::LayoutStride, Space>;
    Kokkos::LayoutStride layout;
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      layout.dimension[axis] = tensor.shape[axis];
      layout.stride[axis] = tensor.strides[axis];
    }
    auto* start = static_cast<typename View::value_type*>(tensor.buffer->memory.get());
    return View(start == nullptr ? nullptr : start + tensor.offset, layout);
  }

  template <class Data>
  [[nodiscard]] auto view(const Tensor& tensor) const {
    auto plain = unmanaged<Data>(tensor);
    if constexpr (kIsHost<Exec>) {
      if (s_.has_managed_views) return managed_.of(plain);
    }
    return plain;
  }

  /// Activations are never copied, since a call tells by their address that it works in place.
  static auto rows(const Tensor& tensor) { return unmanaged<T***>(tensor); }

  /// visit(E{}) with the tensor's index type.
  template <class Visit>
  static auto with_index_type(const Tensor& tensor, const Visit& visit) {
    if (tensor.kind == Kind::uint32) return visit(std::uint32_t{});
    if (tensor.kind == Kind::uint64) return visit(std::uint64_t{});
    return tensor.kind == Kind::int32 ? visit(std::int32_t{}) : visit(std::int64_t{});
  }

  template <class Visit>
  auto with_indices(const Tensor& tensor, const Visit& visit) const {
    return with_index_type(tensor, [&]<class E>(E) { return visit(view<const E*>(tensor)); });
  }

  template <class Visit>
  auto with_index_rows(const Tensor& tensor, const Visit& visit) const {
    return with_index_type(tensor, [&]<class E>(E) { return visit(view<const E**>(tensor)); });
  }

  template <class E, int Rank>
  using Data = std::conditional_t<Rank == 3, E***, std::conditional_t<Rank == 4, E****, E*****>>;

  /// visit(a View of T, or of fp8 with or without its scale).
  template <int Rank, class Visit>
  auto with_output(const Scaled& out, const Visit& visit) const {
    const auto as = [&]<class E>(E) {
      const auto bytes = view<Data<E, Rank>>(out.tensor);
      if (out.is_number) return visit(scaled(bytes, out.scale.values().at(0)));
      return out.scale ? visit(scaled(bytes, view<const float*>(out.scale))) : visit(bytes);
    };
    if (out.tensor.kind == Kind::e4m3) return as(float8_e4m3{});
    if (out.tensor.kind == Kind::e5m2) return as(float8_e5m2{});
    if (out.tensor.kind == Kind::e4m3fnuz) return as(float8_e4m3fnuz{});
    if (out.tensor.kind == Kind::e5m2fnuz) return as(float8_e5m2fnuz{});
    return visit(&out == &p_.q_out ? unmanaged<Data<T, Rank>>(out.tensor)
                                   : view<Data<T, Rank>>(out.tensor));
  }

  /// The same for a cache, which may also hold float32's values in 16 bits.
  template <int Rank, class Visit>
  auto with_storage(const Scaled& storage, const Visit& visit) const {
    const Tensor& tensor = storage.tensor;
    if (tensor.kind == Kind::float16) return visit(view<Data<float16, Rank>>(tensor));
    if (tensor.kind == Kind::bfloat16) return visit(view<Data<bfloat16, Rank>>(tensor));
    return with_output<Rank>(storage, visit);
  }

  static NormWeight weights(const Tensor& tensor) {
    const auto as = [&]<class E>(E) {
      return tensor.shape.size() == 1 ? NormWeight(unmanaged<const E*>(tensor))
                                      : NormWeight(unmanaged<const E**>(tensor));
    };
    if (!tensor) return {};
    return tensor.kind == Kind::float32 ? as(float{}) : as(T{});
  }

  static std::optional<RmsNorm> norm(NormKind kind, const NormTensors& tensors,
                                     const NormVariant& variant) {
    if (kind == NormKind::none) return std::nullopt;
    return RmsNorm{weights(tensors.weight),
                   kEpsilon,
                   kind == NormKind::unit_offset,
                   variant.subtract_mean,
                   weights(tensors.bias),
                   variant.across_heads,
                   variant.after_rotation,
                   tensors.sums ? NormSums(sums(tensors.sums)) : NormSums(),
                   tensors.total_width};
  }

  static auto sums(const Tensor& tensor) {
    return unmanaged<std::conditional_t<std::is_same_v<T, double>, double, float>*>(tensor);
  }

  /// visit(the scales of a format), with their global scale if they have one.
  template <int Rank, class Visit>
  auto with_group_scales(const Scaled& storage, const Visit& visit) const {
    const Tensor& scales = storage.group_scales;
    if (scales.kind == Kind::float32) return visit(view<Data<float, Rank>>(scales));
    if (!storage.scale) return visit(view<Data<std::uint8_t, Rank>>(scales));
    const auto fp8 = view<Data<float8_e4m3, Rank>>(scales);
    return storage.is_number ? visit(scaled(fp8, storage.scale.values().at(0)))
                             : visit(scaled(fp8, view<const float*>(storage.scale)));
  }

  /// visit(into(q's output, source)).
  template <class Visit>
  void with_q(const Tensor& source, const Visit& visit) const {
    if (!s_.q_format)
      return with_output<3>(p_.q_out, [&](const auto& out) { visit(into(out, rows(source))); });
    const auto elements = view<std::uint8_t***>(p_.q_out.tensor);
    with_group_scales<3>(p_.q_out, [&](const auto& scales) {
      const auto with_factors = [&](const auto& factors) {
        return into(quantised(elements, scales, *s_.q_format, factors, kMultiplier), rows(source));
      };
      if (!p_.factors) return visit(into(quantised(elements, scales, *s_.q_format), rows(source)));
      // NOLINTNEXTLINE(bugprone-branch-clone): they differ unless T is float.
      visit(p_.factors.kind == Kind::float32 ? with_factors(view<const float**>(p_.factors))
                                             : with_factors(view<const T**>(p_.factors)));
    });
  }

  [[nodiscard]] Pages<Space> grouped_pages(const Scaled& storage, Order order) const {
    return with_group_scales<4>(storage, [&](const auto& scales) {
      if (order == Order::x_packed) {
        return x_packed_pages(
            quantised(view<std::uint8_t*****>(storage.tensor), scales, *s_.format));
      }
      const auto both = quantised(view<std::uint8_t****>(storage.tensor), scales, *s_.format);
      if (order == Order::transposed) return transposed_pages(both);
      return order == Order::nhd ? nhd_pages(both) : hnd_pages(both);
    });
  }

  [[nodiscard]] Pages<Space> pages(const Scaled& storage, Order order) const {
    if (s_.format) return grouped_pages(storage, order);
    if (order == Order::x_packed) {
      return with_storage<5>(storage, [](const auto& x) { return x_packed_pages(x); });
    }
    return with_storage<4>(storage, [&](const auto& x) {
      if (order == Order::transposed) return transposed_pages(x);
      return order == Order::nhd ? nhd_pages(x) : hnd_pages(x);
    });
  }

  [[nodiscard]] PagedCache<Space> cache() const {
    return with_hadamard(plain_cache(), s_.hadamard, s_.value_hadamard);
  }

  [[nodiscard]] PagedCache<Space> plain_cache() const {
    if (s_.is_deepseek()) {
      return deepseek_fp8_cache<std::conditional_t<sizeof(T) == 2, T, bfloat16>>(
          view<std::uint8_t***>(p_.values.tensor),
          {.power_of_two_scales = s_.scales == ScaleKind::deepseek_power_of_two});
    }
    if (s_.is_mla()) {
      return with_storage<3>(p_.values,
                             [&](const auto& x) { return mla_cache(x, s_.value_width); });
    }
    if (s_.has_keys_alone()) return paged_cache(pages(p_.keys, s_.key_order));
    return paged_cache(pages(p_.keys, s_.key_order), pages(p_.values, s_.value_order));
  }

  /// Past the public function, since it would be compiled for 320 combinations of index types.
  [[nodiscard]] Slots<Space> lists_of_pages() const {
    const auto array_of = [&](const Tensor& tensor) {
      return with_indices(tensor, [](const auto& x) { return detail::describe(x); });
    };
    return detail::Access::make<Slots<Space>>(detail::SlotSource{
        .block_table = array_of(p_.block_table),
        .lengths = array_of(p_.lengths),
        .cu_seqlens = p_.slot_bounds ? array_of(p_.slot_bounds) : detail::Array{},
        .indptr = array_of(p_.indptr)});
  }

  [[nodiscard]] Slots<Space> slots() const {
    return s_.has_padding ? padded(given_slots()) : given_slots();
  }

  [[nodiscard]] Slots<Space> given_slots() const {
    if (p_.slots) return with_indices(p_.slots, [](const auto& x) { return slot_mapping(x); });
    if (p_.indptr) return lists_of_pages();
    return with_index_rows(p_.block_table, [&](const auto& table) {
      return with_indices(p_.lengths, [&](const auto& lengths) {
        if (!p_.slot_bounds) return block_table(table, lengths);
        return with_indices(p_.slot_bounds, [&](const auto& bounds) {
          return block_table(table, lengths, bounds);
        });
      });
    });
  }

  template <class Visit>
  [[nodiscard]] Angles<Space> with_positions(const Visit& visit) const {
    if (s_.positions == PositionKind::ids) return with_indices(p_.positions, visit);
    if (s_.positions == PositionKind::ragged) {
      const auto ragged = with_indices(p_.position_bounds, [&](const auto& bounds) {
        return with_indices(p_.starts, [&](const auto& x) { return ragged_positions(bounds, x); });
      });
      return visit(s_.has_padding ? padded(ragged) : ragged);
    }
    const AxisMap map = s_.positions == PositionKind::sectioned_axes
                            ? AxisMap::sectioned(p_.sections)
                            : AxisMap::interleaved(p_.sections);
    return visit(
        with_index_rows(p_.positions, [&](const auto& x) { return multi_axis_positions(x, map); }));
  }

  [[nodiscard]] Adapters<Space> adapters() const {
    return with_indices(p_.adapters, [&](const auto& x) {
      return s_.adapters == AdapterKind::by_index ? by_adapter(x) : by_row_offset(x);
    });
  }

  template <class E>
  [[nodiscard]] Angles<Space> from_table() const {
    if (p_.table) {
      return with_positions(
          [&](const auto& x) { return table_angles(view<const E**>(p_.table), x); });
    }
    const auto stacked = make_stacked_table<E>(exec_, {p_.radians, kMagnitude}, kBaseRows,
                                               {kAdapterFactors.begin(), kAdapterFactors.end()});
    return with_positions([&](const auto& x) { return table_angles(stacked, x, adapters()); });
  }

  /// The stacked table and the phase steps are locals, which the result has to keep alive.
  [[nodiscard]] Angles<Space> angles() const {
    if (!s_.rotates()) {
      const auto none = make_phase_steps(exec_, Frequencies{.radians = {}, .rotates = false});
      if (p_.positions)
        return with_positions([&](const auto& x) { return computed_angles(none, x); });
      return computed_angles(none, Kokkos::View<int*, Space>("positions", s_.tokens));
    }
    if (p_.cos) return token_angles(view<const T**>(p_.cos), view<const T**>(p_.sin));
    if (s_.angles == AngleKind::table) return from_table<float>();
    if (s_.angles == AngleKind::native_table) return from_table<T>();
    if (s_.angles == AngleKind::half_table) {
      return s_.half() == Kind::float16 ? from_table<float16>() : from_table<bfloat16>();
    }
    std::vector<Frequencies> sets(p_.adapters ? kAdapterFactors.size() : 1,
                                  {p_.radians, kMagnitude});
    for (std::size_t j = 0; j < sets.size(); ++j) {
      for (double& radians : sets[j].radians) radians /= kAdapterFactors.at(j);
    }
    const auto steps = make_phase_steps(exec_, sets);
    return with_positions([&](const auto& x) {
      return p_.adapters ? computed_angles(steps, x, adapters()) : computed_angles(steps, x);
    });
  }

 private:
  Exec exec_;
  const Problem& p_;
  const Scenario& s_;
  mutable ManagedCopies managed_;
};

}  // namespace ropewalk::test
