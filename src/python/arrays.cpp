#include "python/arrays.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#include "python/pytorch.hpp"
#include "python/refuse_type.hpp"

namespace ropewalk::python {
namespace {

namespace nb = nanobind;
using detail::Type;

Type type_of(DLDataType dtype) {
  if (dtype.code == kDLFloat8_e4m3fn) return Type::float8_e4m3;
  if (dtype.code == kDLFloat8_e5m2) return Type::float8_e5m2;
  if (dtype.code == kDLFloat8_e4m3fnuz) return Type::float8_e4m3fnuz;
  if (dtype.code == kDLFloat8_e5m2fnuz) return Type::float8_e5m2fnuz;
  // Scales of e8m0 and pairs of e2m1 are taken as their bytes.
  const bool is_fp4_pair = dtype.code == kDLFloat4_e2m1fn && dtype.lanes == 2;
  if (dtype.code == kDLFloat8_e8m0fnu || is_fp4_pair) return Type::bits8;
  if (dtype.code == kDLBfloat) return Type::bfloat16;
  if (dtype.code > kDLFloat || dtype.lanes != 1) return Type::none;
  switch (dtype.bits) {
    case 8: return Type::bits8;
    case 16: return dtype.code == kDLFloat ? Type::float16 : Type::bits16;
    case 32: return std::array{Type::int32, Type::bits32, Type::float32}.at(dtype.code);
    case 64: return std::array{Type::int64, Type::bits64, Type::float64}.at(dtype.code);
    default: return Type::none;
  }
}

/// NumPy can export the types of the package ml_dtypes only as plain bits.
std::optional<DLDataType> extension_dtype_of(nb::handle object) {
  const std::string name = attribute_of(object, "dtype");
  if (name == "bfloat16") return DLDataType{kDLBfloat, 16, 1};
  if (name == "float8_e4m3fn") return DLDataType{kDLFloat8_e4m3fn, 8, 1};
  if (name == "float8_e5m2") return DLDataType{kDLFloat8_e5m2, 8, 1};
  if (name == "float8_e4m3fnuz") return DLDataType{kDLFloat8_e4m3fnuz, 8, 1};
  if (name == "float8_e5m2fnuz") return DLDataType{kDLFloat8_e5m2fnuz, 8, 1};
  return std::nullopt;
}

template <class Shared>
bool share(nb::handle object, Shared& array) {
  return nb::try_cast(object, array, false) && array.is_valid();
}

[[noreturn]] void refuse_to_share(const char* name, nb::handle object) {
  const std::string kind = nb::inst_name(object).c_str();
  if (!nb::hasattr(object, "dtype"))
    refuse_type(name, " is a ", kind, "; it needs to be a PyTorch tensor or a NumPy array, ",
                "or an array that speaks DLPack");
  refuse_type(name, " is a ", kind, " of ", attribute_of(object, "dtype"),
              " that cannot be shared as it is; it needs to be a PyTorch tensor or a NumPy array ",
              "of a supported dtype, in this machine's byte order");
}

/// Valid while `array` lives.
DLTensor dlpack_of(const nb::ndarray<nb::ro>& array) {
  return {.data = const_cast<void*>(array.data()),
          .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
          .ndim = static_cast<std::int32_t>(array.ndim()),
          .dtype = {array.dtype().code, array.dtype().bits, array.dtype().lanes},
          .shape = const_cast<std::int64_t*>(array.shape_ptr()),
          .strides = const_cast<std::int64_t*>(array.stride_ptr()),
          .byte_offset = 0};
}

/// The tensor and its flags, which are valid while the capsule lives.
std::pair<DLTensor, std::uint64_t> contents_of(const char* name, const nb::capsule& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return {static_cast<const DLManagedTensor*>(capsule.data())->dl_tensor, 0};
  const auto* versioned = static_cast<const DLManagedTensorVersioned*>(capsule.data());
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0 ||
      versioned->version.major != DLPACK_MAJOR_VERSION) {
    refuse_type(name, " does not speak version 1 of DLPack");
  }
  return {versioned->dl_tensor, versioned->flags};
}

std::string name_of_device(int gpu) { return gpu < 0 ? "cpu" : "cuda:" + std::to_string(gpu); }

}  // namespace

detail::Array ArrayReader::describe(const char* name, nb::handle object, Use use) {
  if (pytorch::is_tensor(object)) return from_tensor(name, object, use);
  static const nb::handle export_from_gpu =
      nb::object(nb::module_::import_("ropewalk._dlpack").attr("export_from_gpu")).release();
  const nb::object exported = export_from_gpu(object);
  return exported.is_none() ? from_any_array(name, object, use)
                            : from_gpu_array(name, object, exported, use);
}

Place ArrayReader::place() const {
  if (gpu_ < 0) return {};
  Place place{gpu_, has_tensors_ ? pytorch::current_stream(gpu_) : streams_.front(), streams_,
              has_unknown_stream_};
  std::erase(place.other_streams, place.stream);
  return place;
}

void ArrayReader::report_writes() const {
  pytorch::advance_versions({written_.data(), written_count_});
}

void ArrayReader::require_no_gradient(const char* name, nb::handle tensor) {
  if (!is_grad_enabled_) is_grad_enabled_ = pytorch::is_grad_enabled();
  if (*is_grad_enabled_ && pytorch::requires_grad(tensor))
    detail::refuse("ropewalk", name, " requires a gradient, which only ropewalk.nn gives");
}

detail::Array ArrayReader::from_tensor(const char* name, nb::handle tensor, Use use) {
  has_tensors_ = true;
  pytorch::require_plain_values(name, tensor);
  require_no_gradient(name, tensor);
  const detail::Array array = from_dlpack(name, tensor, pytorch::describe(name, tensor));
  pytorch::require_memory(name, tensor, array);
  if (use == Use::written) written_.at(written_count_++) = tensor;
  return array;
}

detail::Array ArrayReader::from_dlpack(const char* name, nb::handle object,
                                       const DLTensor& tensor) {
  const DLDeviceType device = tensor.device.device_type;
  const bool is_cuda = device == kDLCUDA || device == kDLCUDAManaged;
  const bool is_cpu = device == kDLCPU || device == kDLCUDAHost;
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
  nb::object exported = nb::borrow(object);
  nb::ndarray<nb::ro> array;
  std::optional<DLDataType> extension;
  if (!share(exported, array)) {
    extension = extension_dtype_of(object);
    if (extension) exported = object.attr("view")(extension->bits == 8 ? "uint8" : "uint16");
    if (!extension || !share(exported, array)) refuse_to_share(name, object);
  }
  DLTensor tensor = dlpack_of(array);
  tensor.dtype = extension.value_or(tensor.dtype);
  if (tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged)
    refuse_type(name, " is on a GPU, where it needs __dlpack__ and __dlpack_device__");
  nb::ndarray<> writable;
  if (use == Use::written && !share(exported, writable))
    detail::refuse("ropewalk", name, " is read-only, but it is written");
  return from_dlpack(name, object, tensor);
}

detail::Array ArrayReader::from_gpu_array(const char* name, nb::handle object, nb::handle exported,
                                          Use use) {
  const auto [capsule, stream, is_read_only] =
      nb::cast<std::tuple<nb::capsule, std::optional<std::uintptr_t>, bool>>(exported);
  const auto [tensor, flags] = contents_of(name, capsule);
  if ((flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
    refuse_type(name, " cannot be shared without a copy");
  if (use == Use::written && (is_read_only || (flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0))
    detail::refuse("ropewalk", name, " is read-only, but it is written");
  has_unknown_stream_ = has_unknown_stream_ || !stream;
  if (std::ranges::count(streams_, stream.value_or(0)) == 0) streams_.push_back(stream.value_or(0));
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

}  // namespace ropewalk::python
