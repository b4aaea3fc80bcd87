#include "python/pytorch.hpp"

#include <cstddef>

#include "plan/types.hpp"
#include "python/refuse_type.hpp"

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 2, "needs DLPack 1.2 or later");

namespace ropewalk::python::pytorch {
namespace {

namespace nb = nanobind;

/// A tensor without memory has its offset for an address, and no offset is this large.
constexpr std::uintptr_t kLargestOffset = std::uintptr_t{1} << 40;

const DLPackExchangeAPI* exchange_api_of(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  const bool is_usable = api->header.version.major == DLPACK_MAJOR_VERSION &&
                         api->dltensor_from_py_object_no_sync != nullptr;
  return is_usable ? api : nullptr;
}

/// Looked up once, since a look-up costs about as much as the call.
struct Torch {
  nb::object module;
  nb::object tensor = module.attr("Tensor");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object increment_version = module.attr("autograd").attr("graph").attr("increment_version");
  nb::object plain_dispatch = tensor.attr("__torch_dispatch__");
  nb::object is_neg = tensor.attr("is_neg");
  nb::object storage_offset = tensor.attr("storage_offset");
  nb::object untyped_storage = tensor.attr("untyped_storage");
  nb::object nbytes = module.attr("UntypedStorage").attr("nbytes");
  nb::object dispatch_name = nb::steal(PyUnicode_InternFromString("__torch_dispatch__"));
  nb::object requires_grad_name = nb::steal(PyUnicode_InternFromString("requires_grad"));
  const DLPackExchangeAPI* exchange = exchange_api_of(tensor);
};

/// Null if PyTorch is not installed; the package has imported it otherwise.
const Torch* torch() {
  static const Torch* const found = []() -> const Torch* {
    const auto modules = nb::borrow<nb::dict>(PyImport_GetModuleDict());
    if (!modules.contains("torch") || modules["torch"].is_none()) return nullptr;
    return new Torch{modules["torch"]};
  }();
  return found;
}

const DLPackExchangeAPI& exchange() {
  if (torch()->exchange != nullptr) return *torch()->exchange;
  detail::refuse("ropewalk", "PyTorch ", attribute_of(torch()->module, "__version__"),
                 " lacks DLPack's exchange API 1; tensors need PyTorch 2.10 or later");
}

/// From the start of the first element to the end of the last. PyTorch has no negative strides.
std::int64_t bytes_spanned(const detail::Array& array) {
  std::int64_t last = 0;
  for (int axis = 0; axis < array.rank; ++axis) {
    if (array.extent[axis] == 0) return 0;
    last += (array.extent[axis] - 1) * array.stride[axis];
  }
  return (last + 1) * detail::size_of(array.type);
}

}  // namespace

bool is_tensor(nb::handle object) {
  return torch() != nullptr &&
         PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(torch()->tensor.ptr())) !=
             0;
}

bool is_grad_enabled() { return torch()->is_grad_enabled().is(Py_True); }

bool requires_grad(nb::handle tensor) {
  return nb::getattr(tensor, torch()->requires_grad_name).is(Py_True);
}

void require_plain_values(const char* name, nb::handle tensor) {
  const nb::handle type = tensor.type();
  if (!type.is(torch()->tensor) &&
      !nb::getattr(type, torch()->dispatch_name).is(torch()->plain_dispatch)) {
    refuse_type(name, " is a ", attribute_of(type, "__name__"),
                ", which defines its own operators; it needs to be a plain tensor");
  }
  // Lazy conjugation needs no check: complex tensors are refused, and their imag is negated.
  if (torch()->is_neg(tensor).is(Py_True)) {
    detail::refuse("ropewalk", name,
                   " is lazily negated; it needs to hold its values, as its resolve_neg() does");
  }
}

DLTensor describe(const char* name, nb::handle tensor) {
  DLTensor description;
  if (exchange().dltensor_from_py_object_no_sync(tensor.ptr(), &description) == 0)
    return description;
  PyErr_Clear();
  refuse_type(name, " is a ", attribute_of(tensor, "layout"), " tensor of ",
              attribute_of(tensor, "dtype"), " on ", attribute_of(tensor, "device"),
              "; it needs to be a strided one of numbers on cpu or cuda, ",
              "and neither nested nor wrapped by torch.func");
}

void require_memory(const char* name, nb::handle tensor, const detail::Array& array) {
  const auto address = reinterpret_cast<std::uintptr_t>(array.data);
  // A GPU's calls are bound by the host, so there only a suspect address is worth three questions.
  if (array.accessible.device && address > kLargestOffset) return;
  const std::int64_t span = bytes_spanned(array);
  if (span == 0) return;
  const std::int64_t offset =
      nb::cast<std::int64_t>(torch()->storage_offset(tensor)) * detail::size_of(array.type);
  if (address == static_cast<std::uintptr_t>(offset)) {
    detail::refuse("ropewalk", name, " has no memory, like a freed or a functionalised tensor; ",
                   "it needs to hold its values");
  }
  const auto size = nb::cast<std::int64_t>(torch()->nbytes(torch()->untyped_storage(tensor)));
  if (size < offset + span) {
    detail::refuse("ropewalk", name, " has a storage of ", size, " bytes; it needs ",
                   offset + span);
  }
}

void advance_versions(std::span<const nb::handle> tensors) {
  if (tensors.empty()) return;
  const nb::object tuple = nb::steal(PyTuple_New(std::ssize(tensors)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < tensors.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), tensors[i].inc_ref().ptr());
  torch()->increment_version(tuple);
}

std::uintptr_t current_stream(int gpu) {
  if (torch() == nullptr) return 0;
  void* stream = nullptr;
  if (exchange().current_work_stream(kDLCUDA, gpu, &stream) != 0) throw nb::python_error();
  return reinterpret_cast<std::uintptr_t>(stream);
}

}  // namespace ropewalk::python::pytorch
