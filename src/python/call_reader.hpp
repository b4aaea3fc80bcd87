#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "python/fields.hpp"
#include "python/kept_rope.hpp"
#include "python/runtime.hpp"
#include "ropewalk/detail/entry_points.hpp"

namespace ropewalk::python {

/// As Python spells it.
std::string_view name_of(Overlap overlap);

/// Reads the arguments of one call, group by group, in the order of _operations.py.
class CallReader {
 public:
  explicit CallReader(Fields& fields) : fields_(fields) {}

  /// The fields of each group that Python fills in by name.
  static std::map<std::string, Parameters> groups();

  RopeOptions options;
  detail::AngleSource angles;

  detail::Array array(const char* name, Use use = Use::read) { return fields_.array(name, use); }
  detail::Array optional_array(const char* name, Use use = Use::read) {
    return fields_.optional_array(name, use);
  }
  bool flag(const char* name) { return fields_.flag(name); }
  std::int64_t integer(const char* name) { return fields_.integer(name); }

  /// Comes before any activations, which are then described in the order of the compiled code.
  void read_order() {
    order_ =
        fields_.word("order", {"", "bshd", "bhsd"}, "'bshd' or 'bhsd' for a batch, or else None");
  }
  detail::Array activations(const char* name, Use use = Use::read) {
    return ordered(name, fields_.array(name, use));
  }
  detail::Array optional_activations(const char* name, Use use = Use::read) {
    return ordered(name, fields_.optional_array(name, use));
  }
  detail::Output scaled_output(const char* name);

  /// A source, a target and a scale. A target alone changes in place, and a source alone stays.
  detail::InOut in_out(const char* name, const char* out_name);

  /// The same, and then what makes the target choose its scales.
  detail::InOut quantised_in_out(const char* name, const char* out_name);

  /// The same, but absent if the source and the target are None.
  std::optional<detail::InOut> optional_in_out(const char* name, const char* out_name);

  /// A source, which may be None, and a target only if it is to be written.
  detail::InOut values(const char* name, const char* out_name);

  /// Fills in `angles` and its part of `options`. Returns whether there are any.
  bool read_angles();

  std::optional<RmsNorm> norm(const char* name);
  NormGradients norm_gradients();
  std::optional<PositionScale> position_scale();

  /// `own_keys` is the type of the call's keys, if it has any.
  detail::CacheLayout cache(detail::Type own_keys, Use use = Use::written);
  detail::SlotSource slots();
  void require_v(const detail::Array& v, const detail::CacheLayout& cache) const;

  /// Reads the overlap, which ends every call. Then calls launch(instance) where the arrays are,
  /// with `angles` and `options` complete.
  template <class Launcher>
  void run(const Launcher& launch) {
    run_erased([&launch, this](const detail::Instance& on, Status* status) {
      use_words_of_rope();
      options.status = status;
      launch(on);
    });
  }

  /// For a call that has no overlap, writes nothing and waits for the GPU.
  void run_blocking(const char* operation, const Launch& launch);

 private:
  [[nodiscard]] detail::Array ordered(const char* name, const detail::Array& array) const;
  detail::InOut flow_or_nothing(const char* name, const char* out_name);
  void read_quantised(detail::InOut& in_out);
  void use_rope(std::int64_t number);
  void use_origin_of_table();
  void use_words_of_rope();
  void run_erased(const Launch& launch);

  Fields& fields_;
  std::string_view order_;  ///< Empty unless the activations are a batch.
  Place place_;
  std::shared_ptr<KeptRope> rope_;
  SharedWords* steps_ = nullptr;  ///< This and the next are the Rope's.
  SharedWords* bounds_ = nullptr;
};

}  // namespace ropewalk::python
