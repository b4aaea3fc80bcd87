#include "workloads/case_file.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "built_in_cases.hpp"
#include "workloads/names.hpp"
#include "workloads/rules.hpp"

namespace ropewalk::perf {
namespace {

using Json = nlohmann::json;
using Counts = std::vector<std::int64_t>;

/// Stores a value, or throws what it needs to be.
using Reader = std::function<void(const Json&)>;
using Readers = std::map<std::string, Reader>;

struct Expected {
  std::string what;
};

Reader flag(bool& field) {
  return [&field](const Json& value) {
    if (!value.is_boolean()) throw Expected{"true or false"};
    field = value.get<bool>();
  };
}

template <class Integer>
Reader number(Integer& field, std::int64_t least, std::int64_t most) {
  return [&field, least, most](const Json& value) {
    if (!value.is_number_integer() || value.get<std::int64_t>() < least ||
        value.get<std::int64_t>() > most)
      throw Expected{"a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most)};
    field = value.get<Integer>();
  };
}

/// A part of a row's name, which must not break up the name or a CSV line.
Reader word(std::string& field) {
  return [&field](const Json& value) {
    const auto is_allowed = [](unsigned char letter) {
      return std::isalnum(letter) != 0 ||
             std::string_view("_.:+-").find(letter) != std::string::npos;
    };
    field = value.is_string() ? value.get<std::string>() : "";
    if (field.empty() || !std::all_of(field.begin(), field.end(), is_allowed))
      throw Expected{"a word of letters, digits and _.:+-"};
  };
}

template <class Field, class Names>
Reader choice(Field& field, const Names& names) {
  return [&field, names](const Json& value) {
    const auto found =
        std::find(names.begin(), names.end(), value.is_string() ? value.get<std::string>() : "");
    if (found == names.end()) throw Expected{"one of " + listed(names)};
    field = static_cast<Field>(found - names.begin());
  };
}

template <class Enum>
Reader choice(Enum& field) {
  return choice(field, names_for(field));
}

template <class Item, class MakeReader>
Reader list(std::vector<Item>& field, const MakeReader& reader_for) {
  return [&field, reader_for](const Json& value) {
    if (!value.is_array()) throw Expected{"a list"};
    field.clear();
    try {
      for (const Json& item : value) reader_for(field.emplace_back())(item);
    } catch (const Expected& expected) {
      throw Expected{"a list in which each is " + expected.what};
    }
  };
}

/// One variant or a list of them. `plain` adds nothing.
Reader variants(std::vector<NormVariant>& field) {
  return [&field](const Json& value) {
    const auto one = [](NormVariant& variant) { return choice(variant); };
    if (value.is_array()) {
      list(field, one)(value);
    } else {
      field.resize(1);
      one(field[0])(value);
    }
    std::erase(field, NormVariant::plain);
  };
}

Reader counts(Counts& field) {
  return list(field, [](std::int64_t& count) { return number(count, 1, kMaxCount); });
}

/// Keeps an object or a list for later.
Reader nested(const Json*& field, Json::value_t type, const char* what) {
  return [&field, type, what](const Json& value) {
    if (value.type() != type) throw Expected{what};
    field = &value;
  };
}

void read_object(const Json& object, const Readers& readers,
                 std::initializer_list<const char*> required) {
  if (!object.is_object()) throw std::invalid_argument("it needs to be a JSON object");
  for (const auto& item : object.items()) {
    if (!readers.contains(item.key())) {
      std::vector<std::string> keys;
      for (const auto& reader : readers) keys.push_back(reader.first);
      throw std::invalid_argument("unknown key '" + item.key() + "'; the keys are " + listed(keys));
    }
    try {
      readers.at(item.key())(item.value());
    } catch (const Expected& expected) {
      const Json& value = item.value();
      throw std::invalid_argument(item.key() +
                                  (value.is_structured() ? "" : " is " + value.dump() + "; it") +
                                  " needs to be " + expected.what);
    }
  }
  for (const char* key : required) {
    if (!object.contains(key)) throw std::invalid_argument(std::string(key) + " is missing");
  }
}

/// A case with all its sizes.
struct Entry {
  Case shape;
  Counts batch{1};
  Counts seq_len;
  Counts quick_batch;
  Counts quick_seq_len;
};

Readers readers_for(Entry& entry) {
  Case& c = entry.shape;
  return {{"name", word(c.variant)},
          {"group", word(c.group)},
          {"operation", choice(c.operation)},
          {"batch", counts(entry.batch)},
          {"seq_len", counts(entry.seq_len)},
          {"quick_batch", counts(entry.quick_batch)},
          {"quick_seq_len", counts(entry.quick_seq_len)},
          {"dtype", choice(c.dtype)},
          {"q_heads", number(c.q_heads, 1, kMaxHeads)},
          {"kv_heads", number(c.kv_heads, 0, kMaxHeads)},
          {"head_size", number(c.head_size, 1, kMaxWidth)},
          {"value_size", number(c.value_size, 1, kMaxWidth)},
          {"layout", choice(c.layout)},
          {"batched", flag(c.batched)},
          {"batch_gap", number(c.batch_gap, 0, kMaxWidth)},
          {"in_place", flag(c.in_place)},
          {"norm", flag(c.norm)},
          {"unit_offset", flag(c.unit_offset)},
          {"norm_variant", variants(c.norm_variants)},
          {"norm_weights", choice(c.norm_weights)},
          {"norm_bias", flag(c.norm_bias)},
          {"v_norm", flag(c.v_norm)},
          {"position_scale", flag(c.position_scale)},
          {"fp8_result", flag(c.fp8_result)},
          {"norm_sums", flag(c.norm_sums)},
          {"unrotated_q", number(c.unrotated_q, 0, 4096)},
          {"v_out", flag(c.v_out)},
          {"q_format", choice(c.q_format)},
          {"q_factors", flag(c.q_factors)},
          {"hadamard", number(c.hadamard, 0, 512)},
          {"value_hadamard", number(c.value_hadamard, 0, 512)},
          {"angles", choice(c.angles)},
          {"angle_dtype", choice(c.native_angles, std::array{"fp32", "native"})},
          {"rotary_dim", number(c.rotary_dim, 2, kMaxWidth)},
          {"rotary_offset", number(c.rotary_offset, 0, kMaxWidth)},
          {"pairing", choice(c.interleaved, std::array{"half_split", "interleaved"})},
          {"inverse", flag(c.inverse)},
          {"positions", choice(c.positions)},
          {"sections",
           list(c.sections, [](int& pairs) { return number(pairs, 1, kMaxMropeWidth / 2); })},
          {"interleaved_sections", flag(c.interleaved_sections)},
          {"adapters", number(c.adapters, 0, 6)},
          {"index_dtype", choice(c.int32_indices, std::array{"int64", "int32"})},
          {"cache", choice(c.cache)},
          {"cache_dtype", choice(c.cache_dtype)},
          {"format", choice(c.format)},
          {"scale_per_head", flag(c.scale_per_head)},
          {"page_size", number(c.page_size, 1, kMaxWidth)},
          {"store_k", flag(c.store_k)},
          {"slots", choice(c.slots)},
          {"page_lists", flag(c.page_lists)},
          {"methods", list(c.methods, [](Method& method) { return choice(method); })},
          {"yardstick", choice(c.yardstick)},
          {"times_the_host", flag(c.times_the_host)},
          {"with_blas", flag(c.with_blas)},
          {"projection", number(c.projection, 0, kMaxWidth)}};
}

Entry read_entry(const Json& fields) {
  Entry entry;
  read_object(fields, readers_for(entry), {"operation", "seq_len", "q_heads", "head_size"});
  Case& c = entry.shape;
  if (!fields.contains("kv_heads")) c.kv_heads = c.q_heads;
  if (!fields.contains("value_size")) c.value_size = c.head_size;
  if (!fields.contains("rotary_dim")) c.rotary_dim = c.head_size;
  if (!fields.contains("norm_weights") &&
      (c.has_variant(NormVariant::across_heads) || c.has_variant(NormVariant::layer_norm)))
    c.norm_weights = WeightKind::per_head;
  if (!fields.contains("quick_batch")) entry.quick_batch = entry.batch;
  if (!fields.contains("quick_seq_len")) entry.quick_seq_len = entry.seq_len;
  if (!takes_angles(c.operation)) c.angles = AngleKind::none;
  if (entry.batch.empty() || entry.seq_len.empty())
    throw std::invalid_argument("batch and seq_len need at least one number each");
  return entry;
}

void add_sizes(std::vector<Case>& cases, Case shape, const Counts& batches, const Counts& lengths) {
  for (const std::int64_t batch : batches) {
    for (const std::int64_t length : lengths) {
      shape.batch = batch;
      shape.seq_len = length;
      if (const std::string problem = problem_with(shape); !problem.empty())
        throw std::invalid_argument(problem);
      const auto has_its_name = [name = shape.name()](const Case& other) {
        return other.name() == name;
      };
      if (std::any_of(cases.begin(), cases.end(), has_its_name))
        throw std::invalid_argument(shape.name() +
                                    " comes twice; give each case a name of its own");
      cases.push_back(shape);
    }
  }
}

}  // namespace

Workload parse_workload(const std::string& text, const std::string& file) {
  std::string place = file;
  try {
    const Json root = Json::parse(text);
    const Json no_defaults = Json::object();
    const Json* defaults = &no_defaults;
    const Json* cases = nullptr;
    const Json* about = nullptr;
    Workload workload;
    read_object(root,
                {{"workload", word(workload.name)},
                 {"about", nested(about, Json::value_t::string, "text")},
                 {"defaults", nested(defaults, Json::value_t::object, "an object")},
                 {"cases", nested(cases, Json::value_t::array, "a list")}},
                {"workload", "cases"});
    // A spreadsheet would take the CSV's first column for a formula.
    if (workload.name.find_first_of("+-") == 0)
      throw std::invalid_argument("workload cannot start with + or -");
    if (cases->empty()) throw std::invalid_argument("cases is empty");

    place = file + ", defaults";
    Entry unused;
    read_object(*defaults, readers_for(unused), {});
    for (std::size_t i = 0; i < cases->size(); ++i) {
      place = file + ", case " + std::to_string(i + 1);
      read_object(cases->at(i), readers_for(unused), {});
      Json fields = *defaults;
      fields.update(cases->at(i));
      Entry entry = read_entry(fields);
      entry.shape.workload = workload.name;
      add_sizes(workload.cases, entry.shape, entry.batch, entry.seq_len);
      add_sizes(workload.quick_cases, entry.shape, entry.quick_batch, entry.quick_seq_len);
    }
    return workload;
  } catch (const std::exception& error) {
    throw std::invalid_argument(place + ": " + error.what());
  }
}

Workload read_workload(const std::filesystem::path& file) {
  std::ostringstream text;
  if (!(text << std::ifstream(file).rdbuf()))
    throw std::invalid_argument(file.string() + ": it cannot be read, or is empty");
  return parse_workload(text.str(), file.string());
}

std::vector<Workload> built_in_workloads() {
  std::vector<Workload> workloads;
  for (const auto& [file, text] : kBuiltInCases) workloads.push_back(parse_workload(text, file));
  return workloads;
}

}  // namespace ropewalk::perf
