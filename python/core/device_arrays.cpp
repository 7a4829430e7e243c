#include "core/device_arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "runtime/cuda/cuda_device.h"
#include "support/error.h"

namespace tenon::python {
namespace {

using namespace nb::literals;
using Imported = nb::ndarray<nb::ro>;

/// DLPack's number for CUDA's default stream, on which all of Tenon's work goes.
constexpr int kDefaultStream = 1;
constexpr std::pair<int, int> kPlace = {nb::device::cuda::value, 0};

bool is_dense(const Imported& array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); array.size() > 0 && axis-- > 0; stride *= array.shape_ptr()[axis]) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return false;
  }
  return true;
}

Imported import(nb::handle value, std::string_view input) {
  Imported array;
  try {
    const nb::object capsule = value.attr("__dlpack__")("stream"_a = kDefaultStream);
    if (nb::try_cast(capsule, array, false)) return array;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail("input '{}' cannot be read through DLPack: {}", input, nb::str(error.value()).c_str());
  }
  fail("input '{}' is a {} that cannot be read through DLPack", input, nb::inst_name(value).c_str());
}

class DeviceArray {
 public:
  DeviceArray(const Gpu& gpu, Tensor tensor) : gpu_(gpu), tensor_(std::move(tensor)) {}

  const Tensor& tensor() const { return tensor_; }
  nb::object numpy() const { return to_numpy(gpu_.download(tensor_)); }

  nb::object dlpack(std::optional<int64_t> stream, nb::handle, std::optional<std::pair<int, int>> place,
                    std::optional<bool> copy) const {
    if (place && place->first == nb::device::cpu::value && copy != false) return to_dlpack(gpu_.download(tensor_));
    if (place.value_or(kPlace) != kPlace || copy == true)
      throw nb::buffer_error("a DeviceArray is shared where it lies, or copied to the CPU");
    // The memory goes to a later run once it is let go, and only the default stream is in order with that.
    const bool is_in_order = stream.value_or(kDefaultStream) == kDefaultStream;
    const std::shared_ptr<const void> owner(nullptr, [gpu = &gpu_, held = tensor_, is_in_order](const void*) {
      if (!is_in_order) runtime::tenon_drain_cuda(&gpu->device());
    });
    return to_dlpack(Tensor::borrow(tensor_.dtype(), tensor_.extents(), tensor_.data(), owner), kPlace.first);
  }

 private:
  const Gpu& gpu_;
  Tensor tensor_;
};

nb::tuple shape_of(const DeviceArray& array) {
  nb::list sizes;
  for (const int64_t size : array.tensor().extents()) sizes.append(size);
  return nb::tuple(sizes);
}

}  // namespace

bool is_on_cuda(nb::handle value) {
  const nb::object place = nb::getattr(value, "__dlpack_device__", nb::none());
  return !place.is_none() && nb::cast<int>(nb::int_(place()[0])) == kPlace.first;
}

HeldTensor from_cuda(nb::handle value, std::string_view input) {
  Imported array = import(value, input);
  if (array.device_id() != kPlace.second)
    fail("input '{}' is on GPU {}, but the model is on GPU 0; CUDA_VISIBLE_DEVICES chooses that", input,
         array.device_id());
  const DType dtype = dlpack_type(array.dtype(), input);
  if (is_complex(dtype) || !is_dense(array) ||
      (is_float(dtype) && nb::hasattr(value, "is_neg") && nb::cast<bool>(value.attr("is_neg")()))) {
    const nb::object plain = with_signs_applied(value);
    array = import(nb::hasattr(plain, "contiguous") ? plain.attr("contiguous")() : plain, input);
  }
  if (!is_dense(array)) fail("input '{}' is on the GPU, where it must be dense and in row-major order", input);
  const Tensor tensor = Tensor::borrow(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data());
  return {tensor, nb::capsule(new Imported(std::move(array)),
                              [](void* held) noexcept { delete static_cast<Imported*>(held); })};
}

nb::object to_device_array(const Gpu& gpu, Tensor tensor) { return nb::cast(DeviceArray(gpu, std::move(tensor))); }

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray",
                          "An output in a GPU's memory, which any `from_dlpack` takes without a copy.")
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("dtype", [](const DeviceArray& array) { return numpy_dtype(array.tensor().dtype()); })
      .def("numpy", &DeviceArray::numpy, "A copy in the CPU's memory.")
      .def("__dlpack__", &DeviceArray::dlpack, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const DeviceArray&) { return kPlace; })
      .def("__repr__", [](const DeviceArray& array) {
        return nb::str(
            fmt::format("<DeviceArray {}>", describe(array.tensor().dtype(), array.tensor().extents())).c_str());
      });
}

}  // namespace tenon::python
