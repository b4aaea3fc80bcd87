#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>

#include "plan/refuse.hpp"
#include "python/call_reader.hpp"
#include "python/gpu.hpp"
#include "python/models.hpp"
#include "python/pytorch.hpp"
#include "python/refuse_type.hpp"
#include "python/turn.hpp"
#include "ropewalk/version.hpp"

namespace ropewalk::python {
namespace {

namespace nb = nanobind;
using detail::Instance;

template <class T>
const T* pointer_to(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

void apply_rope(CallReader& call) {
  call.read_order();
  const auto q = call.quantised_in_out("q", "q_out");
  const auto k = call.optional_in_out("k", "k_out");
  const auto v = call.values("v", "v_out");
  call.read_angles();
  call.options.q_norm = call.norm("q_norm");
  call.options.k_norm = call.norm("k_norm");
  call.options.v_norm = call.norm("v_norm");
  call.options.position_scale = call.position_scale();
  call.options.rotate_q = call.flag("rotate_q");
  call.options.hadamard = call.integer("hadamard");
  call.run([&](const Instance& on) {
    if (v.source.is_given() != v.target.array.is_given())
      detail::refuse("ropewalk::apply_rope", "v and v_out need each other");
    detail::apply_rope(on, q, pointer_to(k), v.source.is_given() ? &v : nullptr, call.angles,
                       call.options);
  });
}

void apply_rope_backward(CallReader& call) {
  call.read_order();
  const auto dq = call.quantised_in_out("dq", "dq_out");
  const auto dk = call.optional_in_out("dk", "dk_out");
  call.read_angles();
  call.options.q_norm = call.norm("q_norm");
  call.options.k_norm = call.norm("k_norm");
  Gradients gradients{call.norm_gradients(), call.norm_gradients()};
  detail::Access::description(gradients.workspace) =
      call.optional_array("the workspace", Use::written);
  call.run([&](const Instance& on) {
    detail::apply_rope_backward(on, dq, pointer_to(dk), call.angles, call.options, gradients);
  });
}

void apply_rms_norm(CallReader& call) {
  call.read_order();
  const auto q = call.quantised_in_out("q", "q_out");
  const auto k = call.optional_in_out("k", "k_out");
  const auto q_norm = call.norm("q_norm");
  const auto k_norm = call.norm("k_norm");
  call.run([&](const Instance& on) {
    if (!q_norm || k.has_value() != k_norm.has_value()) {
      detail::refuse("ropewalk::apply_rms_norm",
                     "q needs q_norm, and k and k_norm need each other");
    }
    detail::apply_rms_norm(on, q, *q_norm, pointer_to(k), pointer_to(k_norm),
                           {call.options.overlap});
  });
}

void apply_hadamard(CallReader& call) {
  call.read_order();
  const auto x = call.quantised_in_out("x", "x_out");
  const auto block = call.integer("block");
  call.run(
      [&](const Instance& on) { detail::apply_hadamard(on, x, block, {call.options.overlap}); });
}

void sum_squares(CallReader& call) {
  call.read_order();
  const auto q = call.activations("q");
  const auto k = call.optional_activations("k");
  const auto q_sums = call.array("q_sums", Use::written);
  const auto k_sums = call.optional_array("k_sums", Use::written);
  call.run([&](const Instance& on) {
    detail::sum_squares(on, q, k, q_sums, k_sums, {call.options.overlap});
  });
}

template <auto Operation, Use Rows, Use Cache>
void move_rows(CallReader& call) {
  call.read_order();
  const auto k = call.activations("k", Rows);
  const auto v = call.optional_activations("v", Rows);
  const auto cache = call.cache(k.type, Cache);
  call.require_v(v, cache);
  const auto slots = call.slots();
  call.run([&](const Instance& on) {
    Operation(on, k, v, cache, slots, {call.options.status, call.options.overlap});
  });
}

void rope_and_cache(CallReader& call) {
  call.read_order();
  const auto q = call.quantised_in_out("q", "q_out");
  const auto k = call.in_out("k", "k_out");
  const auto v = call.values("v", "v_out");
  call.read_angles();
  const auto cache = call.cache(k.source.type);
  call.require_v(v.source, cache);
  const auto slots = call.slots();
  call.options.q_norm = call.norm("q_norm");
  call.options.k_norm = call.norm("k_norm");
  call.options.v_norm = call.norm("v_norm");
  call.options.position_scale = call.position_scale();
  call.options.store_k = call.flag("store_k");
  call.options.rotate_q = call.flag("rotate_q");
  call.run([&](const Instance& on) {
    detail::rope_and_cache(on, q, k, v, call.angles, cache, slots, call.options);
  });
}

template <auto Operation>
void concat(CallReader& call) {
  call.read_order();
  const detail::Concat parts{call.scaled_output("the result"), call.activations("the nope part"),
                             call.activations("the rope part")};
  const bool rotates = call.read_angles();
  call.run([&](const Instance& on) {
    Operation(on, parts, rotates ? &call.angles : nullptr, call.options);
  });
}

void rope_and_cache_mla(CallReader& call) {
  call.read_order();
  const detail::Concat q{call.scaled_output("q"), call.activations("q_nope"),
                         call.activations("q_rope")};
  const auto k_rope = call.in_out("k_rope", "k_rope_out");
  const auto latent = call.values("latent", "latent_out");
  call.read_angles();
  const auto cache = call.cache(latent.source.type);
  const auto slots = call.slots();
  call.options.v_norm = call.norm("v_norm");
  call.options.store_k = call.flag("store_k");
  call.run([&](const Instance& on) {
    if (!latent.source.is_given()) refuse_type("latent is None; it needs an array");
    detail::rope_and_cache_mla(on, q, k_rope, latent, call.angles, cache, slots, call.options);
  });
}

void shift_keys(CallReader& call) {
  call.read_angles();
  const auto cache = call.cache(detail::Type::none);
  const auto slots = call.slots();
  call.run(
      [&](const Instance& on) { detail::shift_keys(on, call.angles, cache, slots, call.options); });
}

void copy_pages(CallReader& call) {
  const auto cache = call.cache(detail::Type::none);
  const auto sources = call.array("sources");
  const auto targets = call.array("targets");
  call.run([&](const Instance& on) {
    detail::copy_pages(on, cache, sources, targets, {call.options.status, call.options.overlap});
  });
}

void check_slots(const nb::args& groups) {
  const Turn turn;
  Fields fields(groups);
  CallReader call(fields);
  const std::int64_t tokens = fields.integer("tokens");
  const auto cache = call.cache(detail::Type::none, Use::read);
  const auto slots = call.slots();
  call.run_blocking("ropewalk::check_slots", [&](const Instance& on, Status* /*status*/) {
    detail::check_slots(on, tokens, cache, slots);
  });
}

std::string signature_of(const char* operation) {
  return detail::text("def ", operation, "(*groups: tuple[object, ...]) -> None");
}

void bind_operations(nb::module_& module) {
  const std::pair<const char*, void (*)(CallReader&)> operations[] = {
      {"apply_rope", apply_rope},
      {"apply_rope_backward", apply_rope_backward},
      {"apply_rms_norm", apply_rms_norm},
      {"apply_hadamard", apply_hadamard},
      {"sum_squares", sum_squares},
      {"write_kv_cache", move_rows<detail::write_kv_cache, Use::read, Use::written>},
      {"gather_kv_cache", move_rows<detail::gather_kv_cache, Use::written, Use::read>},
      {"rope_and_cache", rope_and_cache},
      {"concat_mla_k", concat<detail::concat_mla_k>},
      {"concat_mla_q", concat<detail::concat_mla_q>},
      {"rope_and_cache_mla", rope_and_cache_mla},
      {"shift_keys", shift_keys},
      {"copy_pages", copy_pages}};
  std::map<std::string, Parameters> parameters;
  for (const auto& [name, operation] : operations) {
    const auto read = [operation = operation](Fields fields) {
      CallReader call(fields);
      operation(call);
    };
    const auto run = [read](const nb::args& groups) {
      const Turn turn;
      read(Fields(groups));
    };
    module.def(name, run, nb::sig(signature_of(name).c_str()));
    read(Fields(parameters[name]));
  }
  module.def("check_slots", check_slots, nb::sig(signature_of("check_slots").c_str()));
  module.def("operations", [parameters] { return parameters; });
  module.def("groups", CallReader::groups);
  module.attr("workspace_doubles") = detail::kWorkspaceDoubles;
  module.attr("default_overlap") = name_of(kDefaultOverlap);
}

nb::dict format_named(const std::string& name) {
  static const std::map<std::string, EntryFormat> presets = {
      {"vllm_fp8", {formats::vllm_fp8}},
      {"vllm_int8", {formats::vllm_int8}},
      {"flashinfer_e4m3", {formats::flashinfer_e4m3}},
      {"flashinfer_e5m2", {formats::flashinfer_e5m2}},
      {"nvfp4", {formats::nvfp4}},
      {"nvfp4_swizzled", {formats::nvfp4_swizzled}},
      {"nvfp4_4over6", {formats::nvfp4_4over6}},
      {"mxfp4", {formats::mxfp4}},
      {"mxfp8", {formats::mxfp8}},
      {"deepseek_v32_no_rope", formats::deepseek_v32_no_rope},
      {"deepseek_v4", formats::deepseek_v4},
      {"deepseek_v41_fp8", formats::deepseek_v41_fp8},
      {"deepseek_v41_fp4", formats::deepseek_v41_fp4},
      {"deepseek_indexer", formats::deepseek_indexer},
      {"deepseek_indexer_fp4", formats::deepseek_indexer_fp4}};
  return members_of(presets.at(name));
}

void bind_formats(nb::module_& module) {
  nb::enum_<ElementFormat>(module, "ElementFormat")
      .value("e4m3", ElementFormat::e4m3)
      .value("e5m2", ElementFormat::e5m2)
      .value("e4m3fnuz", ElementFormat::e4m3fnuz)
      .value("e5m2fnuz", ElementFormat::e5m2fnuz)
      .value("int8", ElementFormat::int8)
      .value("e2m1", ElementFormat::e2m1);
  nb::enum_<ScaleFormat>(module, "ScaleFormat")
      .value("float32", ScaleFormat::float32)
      .value("e4m3", ScaleFormat::e4m3)
      .value("e8m0", ScaleFormat::e8m0);
  module.def("format_named", format_named,
             nb::sig("def format_named(name: str, /) -> dict[str, typing.Any]"));
}

void bind_process(nb::module_& module) {
  module.def("before_fork", [] {
    begin_turn();
    release_host_threads();
  });
  module.def("after_fork_in_parent", end_turn);
  module.def("after_fork_in_child", [] {
    forget_waiting_threads();
    forget_gpu();
    end_turn();
  });
  // Python has flushed its files by then, and gives an exit handler no other way to fail.
  module.def("fail_at_exit", [] { Py_AtExit([] { std::exit(EXIT_FAILURE); }); });
  module.def("stop_this_thread", stop_this_thread);
  module.def("stop", [] {
    begin_last_turn();
    stop();
  });
}

void bind(nb::module_& module) {
  // A daemon thread's Rope is still alive at exit, and that is no fault of this module.
  nb::set_leak_warnings(false);
  const nb::exception<Error> error(module, "Error", PyExc_ValueError);
  const nb::exception<IndexError> index_error(module, "IndexError",
                                              nb::make_tuple(error, nb::handle(PyExc_IndexError)));
  bind_models(module);
  bind_operations(module);
  bind_formats(module);
  bind_process(module);
  module.def("warm_up", [] {
    const Turn turn;
    const int gpu = current_gpu();
    run({gpu, pytorch::current_stream(gpu)}, [](const Instance&, Status*) {});
  });
  module.def("launch_nothing", [](int gpu, int times) {
    const Turn turn;
    launch_nothing({gpu, gpu < 0 ? 0 : pytorch::current_stream(gpu)}, times);
  });
  module.def("check", [] {
    const Turn turn;
    const nb::gil_scoped_release release;
    check();
  });
  module.attr("kokkos") = kokkos_configuration();
  module.attr("version") = detail::text(ROPEWALK_VERSION_MAJOR, ".", ROPEWALK_VERSION_MINOR, ".",
                                        ROPEWALK_VERSION_PATCH);
}

}  // namespace
}  // namespace ropewalk::python

NB_MODULE(_native, module) { ropewalk::python::bind(module); }
