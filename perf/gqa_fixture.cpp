// W1, W2, W3 and W5: q, k and v with heads of one size.
#include "plain_kokkos.hpp"
#include "token_indices.hpp"

namespace ropewalk::perf {
namespace {

template <class Exec, class T>
class GqaFixture : public Fixture {
 public:
  explicit GqaFixture(const Setup<Exec>& setup)
      : setup_(setup),
        memory_("perf::qkv", setup.rows(), (c_.q_heads + 2 * c_.kv_heads) * c_.head_size),
        ids_(setup),
        keys_(c_, c_.cache, c_.pages(setup.sets), c_.kv_heads, c_.head_size),
        values_(c_, c_.cache == CacheOrder::x_packed ? CacheOrder::hnd : c_.cache,
                c_.pages(setup.sets), c_.kv_heads, c_.head_size) {
    const auto heads = [&](std::int64_t first, std::int64_t count) {
      const std::int64_t size = c_.head_size;
      const std::int64_t token_stride = c_.packed_qkv ? memory_.extent(1) : count * size;
      return Rows(memory_.data() + first * size * (c_.packed_qkv ? 1 : setup.rows()),
                  Kokkos::LayoutStride(setup.rows(), token_stride, count, size, size, 1));
    };
    qkv_ = {heads(0, c_.q_heads), heads(c_.q_heads, c_.kv_heads),
            heads(c_.q_heads + c_.kv_heads, c_.kv_heads)};
    for (int i = 0; i < 3; ++i) fill(exec_, qkv_.at(i), noise_for(setup.seed, i));
    std::vector<T> weights(c_.head_size);
    for (int d = 0; d < c_.head_size; ++d) weights[d] = norm_weight(d);
    checked_weight_ = to_view<Exec>(weights);
    weight_ = to_view<Exec>(weights);
    make_angles();
  }

  Outcome check(Arm arm) override {
    const Ids order = arm == Arm::non_batched ? ids_.sorted_tokens : Ids();
    const Ids slots = setup_.part(ids_.slots, 0);
    for (int i = 0; i < 3; ++i)
      fill(exec_, setup_.part(qkv_.at(i), 0), noise_for(setup_.seed, i), order);
    if (has_cache()) keys_.spoil(exec_, slots);
    if (has_cache()) values_.spoil(exec_, slots);
    Kokkos::deep_copy(exec_, weight_, checked_weight_);
    work(arm, 0)();
    // Timed with other weights, repeated calls in place would end in subnormals, which slow a CPU.
    Kokkos::deep_copy(weight_, to_view<Exec>(std::vector<T>(c_.head_size, T(1))));

    const auto recipe = [&](int tensor) {
      const bool changes = tensor < 2 && c_.angles != Source::none;
      return Recipe<Exec>{noise_for(setup_.seed, tensor),
                          static_cast<int>(c_.head_size),
                          changes && c_.norm,
                          changes ? static_cast<int>(c_.rotary_dim) : 0,
                          c_.interleaved,
                          ids_.axes(has_axes(arm) ? 3 : 1),
                          arm == Arm::single_table ? Ids() : ids_.adapters,
                          order};
    };
    Outcome outcome;
    judge<T>(outcome, exec_, recipe(0), qkv_[0], c_.tokens(), c_.q_heads);
    if (c_.store_k) judge<T>(outcome, exec_, recipe(1), qkv_[1], c_.tokens(), c_.kv_heads);
    if (!has_cache()) return outcome;
    judge<T>(outcome, exec_, recipe(1), InCache<T>{keys_.access, slots.data()}, c_.tokens(),
             c_.kv_heads, c_.fp8);
    judge<T>(outcome, exec_, recipe(2), InCache<T>{values_.access, slots.data()}, c_.tokens(),
             c_.kv_heads, c_.fp8);
    return outcome;
  }

  Work work(Arm arm, std::int64_t set) override {
    const Rows q = setup_.part(qkv_[0], set);
    const Rows k = setup_.part(qkv_[1], set);
    const Rows v = setup_.part(qkv_[2], set);
    if (arm == Arm::plain_kokkos) return [=, this] { in_plain_kokkos(q, k, v, set); };
    if (arm == Arm::non_batched) return [=, this] { by_adapter_in_turn(q, k, set); };

    RopeOptions options{.pairing = pairing()};
    const RmsNorm norm{.weight = weight_, .epsilon = kNormEpsilon};
    if (c_.norm && arm != Arm::separate) options.q_norm = options.k_norm = norm;
    const auto angles = angles_for(arm, set);
    if (!has_cache()) return [=, this] { apply_rope(exec_, q, k, angles(), options); };

    const auto cache = paged_cache(keys_.pages(), values_.pages());
    const auto slots = slots_for(set);
    if (c_.angles == Source::none) return [=, this] { write_kv_cache(exec_, k, v, cache, slots); };
    if (arm == Arm::separate) {
      return [=, this] {
        if (c_.norm) apply_rms_norm(exec_, q, k, norm, norm);
        apply_rope(exec_, q, k, angles(), options);
        write_kv_cache(exec_, k, v, cache, slots);
      };
    }
    options.store_k = c_.store_k;
    return [=, this] { rope_and_cache(exec_, q, k, v, angles(), cache, slots, options); };
  }

  Moves moves(std::int64_t set) override {
    const bool rotates = c_.angles != Source::none;
    const std::int64_t changed = c_.norm ? c_.head_size : c_.rotary_dim;
    const auto move = [&](int tensor, std::int64_t channels, bool writes_back) {
      return move_of(setup_.part(qkv_.at(tensor), set), channels, writes_back);
    };
    Moves moves{c_.tokens(), {}};
    if (rotates) moves.list.push_back(move(0, changed, true));
    if (!has_cache()) moves.list.push_back(move(1, changed, true));
    if (!has_cache()) return moves;
    moves.list.push_back(keys_.receive(move(1, c_.head_size, rotates && c_.store_k),
                                       ids_.host_slots, set * c_.tokens()));
    moves.list.push_back(
        values_.receive(move(2, c_.head_size, false), ids_.host_slots, set * c_.tokens()));
    return moves;
  }

 private:
  using Space = typename Exec::memory_space;
  using Rows = Heads<T, Exec>;
  using Ids = Dense<std::int64_t*, Exec>;

  static bool has_axes(Arm arm) { return arm == Arm::mrope || arm == Arm::mrope_computed; }
  [[nodiscard]] bool has_cache() const { return c_.cache != CacheOrder::none; }
  [[nodiscard]] Pairing pairing() const {
    return c_.interleaved ? Pairing::interleaved : Pairing::half_split;
  }

  void make_angles() {
    std::vector<double> factors;
    std::vector<Frequencies> sets;
    sets.reserve(kAdapters);
    for (int j = 0; j < (c_.angles == Source::stacked ? kAdapters : 1); ++j) {
      sets.push_back(
          make_frequencies(c_.rotary_dim, kBase, LinearScaling{factors.emplace_back(1 << j)}));
    }
    steps_ = make_phase_steps(exec_, sets);
    stacked_ = make_stacked_table(exec_, sets[0], kPositions, factors);
    if (c_.angles == Source::stacked) {
      const auto adapters = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), ids_.adapters);
      std::vector<std::int64_t> offsets(adapters.size());
      for (std::size_t t = 0; t < offsets.size(); ++t)
        offsets[t] = stacked_.row_offset(adapters(t));
      offsets_ = to_view<Exec>(offsets);
    }
    if (c_.angles != Source::per_token) return;
    cos_ = Dense<T**, Exec>("perf::cos", setup_.rows(), c_.rotary_dim / 2);
    sin_ = Dense<T**, Exec>("perf::sin", setup_.rows(), c_.rotary_dim / 2);
    plain::look_up<Exec, T>(exec_, stacked_.table(), ids_.positions, cos_, sin_);
  }

  /// Made at each call, as a user's would be.
  std::function<Angles<Space>()> angles_for(Arm arm, std::int64_t set) const {
    const Ids positions = setup_.part(ids_.positions, set);
    const auto table = stacked_.table();
    if (has_axes(arm)) {
      std::vector<int> axis_of_pair(c_.rotary_dim / 2);
      for (std::size_t pair = 0; pair < axis_of_pair.size(); ++pair)
        axis_of_pair[pair] = static_cast<int>(pair % 3);
      const AxisMap map(axis_of_pair);
      const auto ids = ids_.axes_of(set * c_.tokens(), c_.tokens(), map.axes());
      if (arm == Arm::mrope)
        return [=] { return table_angles(table, multi_axis_positions(ids, map)); };
      return [=, this] { return computed_angles(steps_, multi_axis_positions(ids, map)); };
    }
    if (c_.angles == Source::per_token) {
      return [cos = setup_.part(cos_, set), sin = setup_.part(sin_, set)] {
        return token_angles(cos, sin);
      };
    }
    if (arm == Arm::batched)
      return [=, this] { return table_angles(table, positions, by_row_offset(offsets_)); };
    if (arm != Arm::computed) return [=] { return table_angles(table, positions); };
    if (c_.angles != Source::stacked)
      return [=, this] { return computed_angles(steps_, positions); };
    return [=, this] { return computed_angles(steps_, positions, by_adapter(ids_.adapters)); };
  }

  [[nodiscard]] Slots<Space> slots_for(std::int64_t set) const {
    if (!c_.decodes) return slot_mapping(setup_.part(ids_.slots, set));
    const Dense<int**, Exec> table(ids_.block_table.data(), setup_.rows(), c_.pages_per_sequence());
    return block_table(setup_.part(table, set), setup_.part(ids_.lengths, set));
  }

  /// The tokens were sorted by adapter beforehand, which is not timed.
  void by_adapter_in_turn(const Rows& q, const Rows& k, std::int64_t set) const {
    for (int j = 0; j < kAdapters; ++j) {
      const auto own = [&](const auto& rows) {
        return setup_.rows_of(rows, ids_.starts[j], ids_.starts[j + 1] - ids_.starts[j]);
      };
      const auto table = setup_.rows_of(stacked_.table(), stacked_.row_offset(j), stacked_.rows(j));
      apply_rope(exec_, own(q), own(k),
                 table_angles(table, own(setup_.part(ids_.sorted_positions, set))),
                 {.pairing = pairing()});
    }
  }

  void in_plain_kokkos(const Rows& q, const Rows& k, const Rows& v, std::int64_t set) const {
    for (const Rows& x : {q, k}) {
      if (c_.norm) plain::rms_norm(exec_, x, weight_);
      if (c_.angles == Source::none) continue;
      plain::rope<Exec, T>(exec_, x, stacked_.table(), setup_.part(ids_.positions, set), offsets_,
                           c_.interleaved);
    }
    if (!has_cache()) return;
    plain::write(exec_, k, keys_.access, setup_.part(ids_.slots, set));
    plain::write(exec_, v, values_.access, setup_.part(ids_.slots, set));
  }

  Setup<Exec> setup_;
  const Exec& exec_ = setup_.exec;
  const Case& c_ = setup_.shape;
  Dense<T**, Exec> memory_;
  TokenIndices<Exec> ids_;
  PagePool<Exec, T> keys_;
  PagePool<Exec, T> values_;
  std::array<Rows, 3> qkv_;
  Dense<T*, Exec> checked_weight_;
  Dense<T*, Exec> weight_;
  StackedTable<float, Space> stacked_;
  PhaseSteps<Space> steps_;
  Ids offsets_;
  Dense<T**, Exec> cos_;
  Dense<T**, Exec> sin_;
};

}  // namespace

std::unique_ptr<Fixture> make_gqa_fixture(const Setup<ROPEWALK_PERF_SPACE>& setup) {
  return make_typed<GqaFixture>(setup);
}

}  // namespace ropewalk::perf
