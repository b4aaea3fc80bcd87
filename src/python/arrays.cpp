#include "python/arrays.hpp"

#include <array>
#include <string>

#include "plan/refuse.hpp"

namespace ropewalk::python {
namespace {

namespace nb = nanobind;
using detail::Type;
using nb::dlpack::dltensor;

/// DLPack's exchange table, version 1, which PyTorch offers from 2.10.
struct ExchangeTable {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const void* older_table;
  std::array<void (*)(), 3> unused_functions;
  int (*describe)(void* object, dltensor* description);
  int (*current_stream)(std::int32_t device_type, std::int32_t device, void** stream);
};

struct Torch {
  nb::object tensor_type;
  nb::object raw_stream;
  nb::object is_grad_enabled;
  nb::str requires_grad{"requires_grad"};
  const ExchangeTable* exchange = nullptr;
};

/// Null if PyTorch is not installed; the package has imported it otherwise.
const Torch* torch() {
  static const Torch* const found = []() -> const Torch* {
    const auto modules = nb::borrow<nb::dict>(PyImport_GetModuleDict());
    if (!modules.contains("torch") || modules["torch"].is_none()) return nullptr;
    const nb::object module = modules["torch"];
    auto* const torch =
        new Torch{module.attr("Tensor"),
                  nb::getattr(module.attr("_C"), "_cuda_getCurrentRawStream", nb::none()),
                  module.attr("is_grad_enabled")};
    const nb::object capsule =
        nb::getattr(torch->tensor_type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return torch;
    const auto* table = static_cast<const ExchangeTable*>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (table->major_version == 1 && table->describe != nullptr) torch->exchange = table;
    return torch;
  }();
  return found;
}

template <class... Parts>
[[noreturn]] void refuse_type(const Parts&... parts) {
  throw nb::type_error(detail::text("ropewalk: ", parts...).c_str());
}

Type type_of(nb::dlpack::dtype dtype) {
  enum Code { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kE4m3 = 10, kE5m2 = 12 };
  if (dtype.code == kE4m3) return Type::float8_e4m3;
  if (dtype.code == kE5m2) return Type::float8_e5m2;
  if (dtype.code == kBfloat) return Type::bfloat16;
  if (dtype.code > kFloat || dtype.lanes != 1) return Type::none;
  switch (dtype.bits) {
    case 8: return Type::bits8;
    case 16: return dtype.code == kFloat ? Type::float16 : Type::bits16;
    case 32: return std::array{Type::int32, Type::bits32, Type::float32}.at(dtype.code);
    case 64: return std::array{Type::int64, Type::bits64, Type::float64}.at(dtype.code);
    default: return Type::none;
  }
}

std::string attribute_of(nb::handle object, const char* name) {
  return nb::str(nb::getattr(object, name, nb::none())).c_str();
}

std::string name_of_device(int gpu) { return gpu < 0 ? "cpu" : "cuda:" + std::to_string(gpu); }

bool is_tensor(nb::handle object) {
  return torch() != nullptr &&
         PyObject_TypeCheck(object.ptr(),
                            reinterpret_cast<PyTypeObject*>(torch()->tensor_type.ptr())) != 0;
}

}  // namespace

detail::Array ArrayReader::describe(const char* name, nb::handle object, Use use) {
  if (!is_tensor(object)) return from_any_array(name, object, use);
  require_usable(name, object);
  return from_tensor(name, object, use);
}

/// What DLPack does not tell of a tensor. Each question to PyTorch costs as much as a description.
void ArrayReader::require_usable(const char* name, nb::handle tensor) {
  if (!is_grad_enabled_) is_grad_enabled_ = torch()->is_grad_enabled().is(Py_True);
  if (*is_grad_enabled_ && nb::getattr(tensor, torch()->requires_grad).is(Py_True)) {
    detail::refuse("ropewalk", name,
                   " requires a gradient, which ropewalk does not record; use torch.no_grad()");
  }
}

detail::Array ArrayReader::from_tensor(const char* name, nb::handle tensor, Use use) {
  const ExchangeTable* const exchange = torch()->exchange;
  if (exchange == nullptr) return from_any_array(name, tensor.attr("detach")(), use);
  dltensor description;
  if (exchange->describe(tensor.ptr(), &description) == 0)
    return from_dlpack(name, tensor, description);
  PyErr_Clear();
  refuse_type(name, " is a ", attribute_of(tensor, "layout"), " tensor of ",
              attribute_of(tensor, "dtype"), " on ", attribute_of(tensor, "device"),
              "; it needs to be a strided one of numbers on cpu or cuda");
}

detail::Array ArrayReader::from_dlpack(const char* name, nb::handle object,
                                       const dltensor& tensor) {
  const bool is_cuda = tensor.device.device_type == nb::device::cuda::value;
  const bool is_cpu = tensor.device.device_type == nb::device::cpu::value ||
                      tensor.device.device_type == nb::device::cuda_host::value;
  if (!is_cuda && !is_cpu)
    refuse_type(name, " is on ", attribute_of(object, "device"), "; it needs cpu or cuda");
  const Type type = type_of(tensor.dtype);
  if (type == Type::none) {
    refuse_type(name, " has the dtype ", attribute_of(object, "dtype"), ", which is not supported");
  }
  if (tensor.ndim > detail::kMaxRank) {
    detail::refuse("ropewalk", name, " has rank ", tensor.ndim, "; no argument has more than ",
                   detail::kMaxRank);
  }
  require_same_device(name, is_cuda ? tensor.device.device_id : -1);
  detail::Array array{
      static_cast<char*>(tensor.data) + tensor.byte_offset, type, {is_cpu, is_cuda}, tensor.ndim};
  std::int64_t dense_stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    array.extent[axis] = tensor.shape[axis];
    array.stride[axis] = tensor.strides == nullptr ? dense_stride : tensor.strides[axis];
    dense_stride *= tensor.shape[axis];
  }
  return array;
}

detail::Array ArrayReader::from_any_array(const char* name, nb::handle object, Use use) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(object, array, false) || !array.is_valid()) {
    refuse_type(name, " is a ", nb::inst_name(object).c_str(),
                " that cannot be shared as it is; it needs to be a ",
                "PyTorch tensor or a NumPy array of numbers");
  }
  if (array.device_type() == nb::device::cuda::value && !is_tensor(object))
    refuse_type(name, " is on a GPU, where it needs to be a PyTorch tensor");
  nb::ndarray<> writable;
  if (use == Use::written && !nb::try_cast(object, writable, false))
    detail::refuse("ropewalk", name, " is read-only, but it is written");
  dltensor tensor;
  tensor.data = const_cast<void*>(array.data());
  tensor.device = {array.device_type(), array.device_id()};
  tensor.ndim = static_cast<std::int32_t>(array.ndim());
  tensor.dtype = array.dtype();
  tensor.shape = const_cast<std::int64_t*>(array.shape_ptr());
  tensor.strides = const_cast<std::int64_t*>(array.stride_ptr());
  return from_dlpack(name, object, tensor);
}

void ArrayReader::require_same_device(const char* name, int gpu) {
  if (first_name_ == nullptr) {
    first_name_ = name;
    gpu_ = gpu;
  } else if (gpu != gpu_) {
    detail::refuse("ropewalk", name, " is on ", name_of_device(gpu), "; it needs to be on ",
                   name_of_device(gpu_), " like ", first_name_);
  }
}

std::uintptr_t current_stream(int gpu) {
  if (torch() == nullptr)
    detail::refuse("ropewalk", "the GPU needs PyTorch, which is not installed");
  const ExchangeTable* const exchange = torch()->exchange;
  if (exchange == nullptr) return nb::cast<std::uintptr_t>(torch()->raw_stream(gpu));
  void* stream = nullptr;
  if (exchange->current_stream(nb::device::cuda::value, gpu, &stream) != 0)
    throw nb::python_error();
  return reinterpret_cast<std::uintptr_t>(stream);
}

}  // namespace ropewalk::python
