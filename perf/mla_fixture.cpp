// W4 and W6: heads that come in two parts.
#include "plain_kokkos.hpp"
#include "token_indices.hpp"

namespace ropewalk::perf {
namespace {

template <class Exec, class T>
class MlaFixture : public Fixture {
 public:
  explicit MlaFixture(const Setup<Exec>& setup)
      : setup_(setup),
        ids_(setup),
        entries_(c_, CacheOrder::nhd, c_.pages(setup.sets), 1, width()),
        table_(make_table(exec_, make_frequencies(c_.rotary_dim, kBase), kPositions)),
        steps_(make_phase_steps(exec_, make_frequencies(c_.rotary_dim, kBase))) {
    whole_ = allocate(c_.q_heads, width());
    const Rows one_head = allocate(1, width());
    const Rows nope = allocate(c_.q_heads, is_concat() ? 2 * c_.head_size : c_.head_size);
    inputs_ = {front_of(nope),
               is_concat() ? back_of(one_head) : allocate(c_.q_heads, c_.rotary_dim),
               front_of(one_head), back_of(one_head)};
    for (int i = 0; i < input_count(); ++i) fill(exec_, inputs_.at(i), noise_for(setup.seed, i));
  }

  Outcome check(Arm arm) override {
    const auto slots = setup_.part(ids_.slots, 0);
    for (int i = 0; i < input_count(); ++i)
      fill(exec_, setup_.part(inputs_.at(i), 0), noise_for(setup_.seed, i));
    fill(exec_, setup_.part(whole_, 0), noise_for(setup_.seed, 4));
    if (!is_concat()) entries_.spoil(exec_, slots);
    work(arm, 0)();

    const auto recipe = [&](int input) {
      const int size = inputs_.at(input).extent_int(2);
      const bool rotates = input % 2 == 1 && (!is_concat() || arm == Arm::rotating);
      return Recipe<Exec>{.noise = noise_for(setup_.seed, input),
                          .width = size,
                          .rotary_dim = rotates ? size : 0,
                          .interleaved = c_.interleaved,
                          .positions = ids_.axes(1),
                          .shares_one_head = input == kRope && is_concat()};
    };
    Outcome outcome;
    judge<T>(outcome, exec_, recipe(kNope), front_of(whole_), c_.tokens(), c_.q_heads);
    judge<T>(outcome, exec_, recipe(kRope), back_of(whole_), c_.tokens(), c_.q_heads);
    if (is_concat()) return outcome;
    judge<T>(outcome, exec_, recipe(kKey), inputs_[kKey], c_.tokens(), 1);
    judge<T>(outcome, exec_, recipe(kLatent), InCache<T>{entries_.access, slots.data()},
             c_.tokens(), 1);
    judge<T>(outcome, exec_, recipe(kKey),
             InCache<T>{entries_.access, slots.data(), static_cast<int>(c_.head_size)}, c_.tokens(),
             1);
    return outcome;
  }

  Work work(Arm arm, std::int64_t set) override {
    const Rows whole = setup_.part(whole_, set);
    const Rows nope = setup_.part(inputs_[kNope], set);
    const Rows rope = setup_.part(inputs_[kRope], set);
    const auto positions = setup_.part(ids_.positions, set);
    const RopeOptions options{.pairing =
                                  c_.interleaved ? Pairing::interleaved : Pairing::half_split};
    const auto angles = [=, this] {
      return arm == Arm::computed ? computed_angles(steps_, positions)
                                  : table_angles(table_, positions);
    };
    if (is_concat()) {
      if (arm == Arm::plain_kokkos) return [=, this] { plain::concat(exec_, whole, nope, rope); };
      if (arm == Arm::rotating)
        return [=, this] { concat_mla_k(exec_, whole, nope, rope, angles(), options); };
      return [=, this] { concat_mla_k(exec_, whole, nope, rope); };
    }

    const Rows latent = setup_.part(inputs_[kLatent], set);
    const Rows key = setup_.part(inputs_[kKey], set);
    const auto slots = setup_.part(ids_.slots, set);
    const auto cache = mla_cache(Dense<T***, Exec>(static_cast<T*>(entries_.access.data),
                                                   c_.pages(setup_.sets), c_.page_size, width()),
                                 c_.head_size);
    if (arm == Arm::plain_kokkos) {
      return [=, this] {
        for (const Rows& x : {rope, key})
          plain::rope<Exec, T>(exec_, x, table_, positions, {}, c_.interleaved);
        plain::concat(exec_, whole, nope, rope);
        plain::write(exec_, latent, entries_.access, slots);
        plain::write(exec_, key, entries_.access, slots, static_cast<int>(c_.head_size));
      };
    }
    if (arm == Arm::separate) {
      return [=, this] {
        apply_rope(exec_, rope, key, angles(), options);
        write_kv_cache(exec_, key, latent, cache, slot_mapping(slots));
        concat_mla_q(exec_, whole, nope, rope);
      };
    }
    return [=, this] {
      rope_and_cache_mla(exec_, whole, nope, rope, key, latent, angles(), cache,
                         slot_mapping(slots), options);
    };
  }

  Moves moves(std::int64_t set) override {
    Moves moves{c_.tokens(), {}};
    for (int i = 0; i < input_count(); ++i) {
      Move move = move_of(setup_.part(inputs_.at(i), set), inputs_.at(i).extent(2), i == kKey);
      const std::int64_t first = i % 2 == 0 ? 0 : c_.head_size;
      if (i >= kLatent) {
        move = entries_.receive(move, ids_.host_slots, set * c_.tokens(), first);
      } else {
        const Move target = move_of(setup_.part(whole_, set), 0, false);
        if (move.heads == 1) move.head_stride = 0;
        move.heads = c_.q_heads;
        move.target = target.source + first * sizeof(T);
        move.target_token_stride = target.token_stride;
        move.target_head_stride = target.head_stride;
      }
      moves.list.push_back(move);
    }
    return moves;
  }

 private:
  using Rows = Heads<T, Exec>;
  enum Input { kNope, kRope, kLatent, kKey };

  [[nodiscard]] bool is_concat() const { return c_.job == Job::concat; }
  [[nodiscard]] int input_count() const { return is_concat() ? 2 : 4; }
  [[nodiscard]] std::int64_t width() const { return c_.head_size + c_.rotary_dim; }

  Rows allocate(std::int64_t heads, std::int64_t size) {
    return memory_.emplace_back("perf::mla", setup_.rows(), heads, size);
  }

  static Rows channels(const Rows& rows, std::int64_t first, std::int64_t count) {
    auto layout = rows.layout();
    layout.dimension[2] = count;
    return Rows(rows.data() + first, layout);
  }
  [[nodiscard]] Rows front_of(const Rows& rows) const { return channels(rows, 0, c_.head_size); }
  [[nodiscard]] Rows back_of(const Rows& rows) const {
    return channels(rows, c_.head_size, c_.rotary_dim);
  }

  Setup<Exec> setup_;
  const Exec& exec_ = setup_.exec;
  const Case& c_ = setup_.shape;
  TokenIndices<Exec> ids_;
  PagePool<Exec, T> entries_;
  Table<float, typename Exec::memory_space> table_;
  PhaseSteps<typename Exec::memory_space> steps_;
  std::vector<Dense<T***, Exec>> memory_;
  Rows whole_;
  std::array<Rows, 4> inputs_;
};

}  // namespace

std::unique_ptr<Fixture> make_mla_fixture(const Setup<ROPEWALK_PERF_SPACE>& setup) {
  return make_typed<MlaFixture>(setup);
}

}  // namespace ropewalk::perf
