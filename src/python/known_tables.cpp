#include "python/known_tables.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace ropewalk::python {
namespace {

using Shape = std::pair<std::int64_t, std::int64_t>;
using Number = std::int64_t;  ///< Of a KeptRope.

struct KnownTables {
  std::map<std::uintptr_t, std::pair<Shape, Number>> by_address;
  std::map<Shape, std::set<Number>> ropes_by_shape;
  std::map<Number, std::set<Shape>> shapes_by_rope;
  std::set<Shape> interleaved;  ///< A copy may outlive its Rope, and still needs its pairing.
};

// Never destroyed, since Python may drop a table at any time.
KnownTables& known() {
  static auto* const tables = new KnownTables;
  return *tables;
}

Shape shape_of(const detail::Array& table) { return {table.extent[0], table.extent[1]}; }

bool take_the_same_calls(const KeptRope& a, const KeptRope& b) {
  detail::ModelFacts model = a.model();
  model.position_limit = b.model().position_limit;
  return model == b.model() && a.factors() == b.factors();
}

TableOrigin origin_of_shape(const Shape& shape, std::optional<Pairing> pairing) {
  TableOrigin origin{.rope = nullptr, .may_be_interleaved = known().interleaved.contains(shape)};
  const auto found = known().ropes_by_shape.find(shape);
  if (found == known().ropes_by_shape.end()) return origin;
  const auto allows_pairing = [&](Number number) {
    const detail::ModelFacts model = KeptRope::find(number)->model();
    return !model.has_pairing || model.pairing == pairing.value_or(Pairing::half_split);
  };
  const bool does_any = std::ranges::any_of(found->second, allows_pairing);
  std::shared_ptr<KeptRope> first;
  for (const Number number : found->second) {
    if (does_any && !allows_pairing(number)) continue;
    const auto other = KeptRope::find(number);
    if (!first) origin.rope = first = other;
    if (!take_the_same_calls(*first, *other)) origin.rope = nullptr;
    if (first->factors() != other->factors()) origin.has_unknown_bounds = true;
  }
  return origin;
}

}  // namespace

void remember_table(const detail::Array& table, const KeptRope& rope) {
  const Shape shape = shape_of(table);
  known().by_address[reinterpret_cast<std::uintptr_t>(table.data)] = {shape, rope.number()};
  known().ropes_by_shape[shape].insert(rope.number());
  known().shapes_by_rope[rope.number()].insert(shape);
  if (rope.model().pairing == Pairing::interleaved) known().interleaved.insert(shape);
}

void forget_table(const void* data) {
  known().by_address.erase(reinterpret_cast<std::uintptr_t>(data));
}

void forget_tables_of(const KeptRope& rope) {
  const auto made = known().shapes_by_rope.extract(rope.number());
  if (made.empty()) return;
  for (const Shape& shape : made.mapped()) {
    std::set<Number>& ropes = known().ropes_by_shape[shape];
    ropes.erase(rope.number());
    if (ropes.empty()) known().ropes_by_shape.erase(shape);
  }
}

TableOrigin origin_of_memory(const detail::Array& table) {
  const auto address = reinterpret_cast<std::uintptr_t>(table.data);
  const auto after = known().by_address.upper_bound(address);
  if (!table.accessible.host || after == known().by_address.begin()) return {};
  const auto& [first, made] = *std::prev(after);
  const auto& [shape, number] = made;
  if (address - first >= shape.first * shape.second * sizeof(float)) return {};
  const auto rope = KeptRope::find(number);
  return {rope, shape == shape_of(table), rope->model().pairing == Pairing::interleaved};
}

TableOrigin origin_of(const detail::Array& table, std::optional<Pairing> pairing) {
  if (table.rank != 2 || table.extent[1] == 0) return {};
  const TableOrigin origin = origin_of_memory(table);
  return origin.rope ? origin : origin_of_shape(shape_of(table), pairing);
}

}  // namespace ropewalk::python
