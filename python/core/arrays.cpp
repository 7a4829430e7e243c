#include "core/arrays.h"

#include <nanobind/ndarray.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <optional>
#include <type_traits>

#include <string>
#include "support/error.h"

namespace tenon::python {
namespace {

static_assert(std::is_same_v<npy_intp, int64_t>, "extents are passed to NumPy as they are");

using DlpackCode = nb::dlpack::dtype_code;

/// How NumPy and DLPack spell an element type, apart from its size.
struct Spelling {
  DType dtype;
  int numpy_number;
  char numpy_kind;
  std::optional<DlpackCode> dlpack_code;
  const char* extension = nullptr;  ///< Its name in `ml_dtypes`, if NumPy lacks it.
};

/// A type of one byte from `ml_dtypes`. DLPack 1.1 numbers those that fill their byte.
constexpr Spelling small(DType dtype, const char* name, uint8_t dlpack_code = 0) {
  return {dtype, NPY_UINT8, 0, dlpack_code == 0 ? std::nullopt : std::optional(DlpackCode{dlpack_code}), name};
}

// The elements of a type that NumPy lacks are moved about as unsigned integers.
constexpr std::array kSpellings = {
    Spelling{DType::f32, NPY_FLOAT32, 'f', DlpackCode::Float},
    Spelling{DType::i64, NPY_INT64, 'i', DlpackCode::Int},
    Spelling{DType::f64, NPY_FLOAT64, 'f', DlpackCode::Float},
    Spelling{DType::i32, NPY_INT32, 'i', DlpackCode::Int},
    Spelling{DType::f16, NPY_FLOAT16, 'f', DlpackCode::Float},
    Spelling{DType::i16, NPY_INT16, 'i', DlpackCode::Int},
    Spelling{DType::boolean, NPY_BOOL, 'b', DlpackCode::Bool},
    Spelling{DType::i8, NPY_INT8, 'i', DlpackCode::Int},
    Spelling{DType::u64, NPY_UINT64, 'u', DlpackCode::UInt},
    Spelling{DType::u32, NPY_UINT32, 'u', DlpackCode::UInt},
    Spelling{DType::u16, NPY_UINT16, 'u', DlpackCode::UInt},
    Spelling{DType::u8, NPY_UINT8, 'u', DlpackCode::UInt},
    Spelling{DType::bf16, NPY_UINT16, 0, DlpackCode::Bfloat, "bfloat16"},
    Spelling{DType::complex64, NPY_COMPLEX64, 'c', DlpackCode::Complex},
    Spelling{DType::complex128, NPY_COMPLEX128, 'c', DlpackCode::Complex},
    small(DType::fp8, "float8_e4m3fn", 10),
    small(DType::fp8_e4m3fnuz, "float8_e4m3fnuz", 11),
    small(DType::fp8_e5m2, "float8_e5m2", 12),
    small(DType::fp8_e5m2fnuz, "float8_e5m2fnuz", 13),
    small(DType::fp8_e8m0, "float8_e8m0fnu", 14),
    small(DType::fp4, "float4_e2m1fn"),
    small(DType::int4, "int4"),
    small(DType::uint4, "uint4"),
    small(DType::int2, "int2"),
    small(DType::uint2, "uint2"),
};

/// Takes over the result of a call into Python's C API, or throws the exception that it set.
nb::object checked(void* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

/// NumPy is imported at first need, since the command line has none and starts sooner without it.
void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) nb::raise_python_error();
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

DType element_type(nb::handle array, std::string_view input) {
  PyArray_Descr* type = PyArray_DESCR(as_array(array));
  if (!PyDataType_ISUSERDEF(type)) {
    for (const Spelling& spelling : kSpellings) {
      if (spelling.numpy_kind == type->kind && size_of(spelling.dtype) == PyDataType_ELSIZE(type))
        return spelling.dtype;
    }
  }
  const nb::str name(nb::getattr(reinterpret_cast<PyObject*>(type), "name"));
  for (const Spelling& spelling : kSpellings) {
    if (spelling.extension != nullptr && std::string_view(name.c_str()) == spelling.extension) return spelling.dtype;
  }
  fail("input '{}' needs numbers with parts of up to 64 bits, or bools, but got elements of type {}", input,
       name.c_str());
}

/// Makes `owner` live as long as `array`.
void set_owner(nb::handle array, nb::object owner) {
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) nb::raise_python_error();
}

nb::capsule holder_of(Tensor tensor) {
  return {new Tensor(std::move(tensor)), [](void* held) noexcept { delete static_cast<Tensor*>(held); }};
}

/// A view as bool of other bytes, such as Pillow makes of a bitmap, has values other than 1 for true.
Tensor with_plain_bools(Tensor tensor) {
  const std::span bytes(tensor.data(), tensor.bytes());
  if (std::ranges::all_of(bytes, [](std::byte value) { return value <= std::byte{1}; })) return tensor;
  Tensor plain = Tensor::allocate(DType::boolean, tensor.extents());
  std::ranges::transform(bytes, plain.mutable_data(), [](std::byte value) { return std::min(value, std::byte{1}); });
  return plain;
}

/// The elements of a NumPy array, copied unless they are dense, aligned and in this machine's byte order.
HeldTensor from_array(nb::object array, DType dtype) {
  if (!PyArray_ISCARRAY_RO(as_array(array))) {
    constexpr int kDense = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
    array = checked(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0, kDense, nullptr));
  }
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  Extents extents(sizes, sizes + PyArray_NDIM(as_array(array)));
  Tensor tensor = Tensor::borrow(dtype, std::move(extents), PyArray_DATA(as_array(array)));
  return {dtype == DType::boolean ? with_plain_bools(std::move(tensor)) : std::move(tensor), std::move(array)};
}

/// `numpy.from_dlpack` would do, but that it refuses bf16.
HeldTensor from_dlpack(nb::handle value, std::string_view input) {
  using Imported = nb::ndarray<nb::ro>;
  auto imported = std::make_unique<Imported>();
  if (!nb::try_cast(value, *imported, false)) {
    fail("input '{}' is a {} that cannot be read through DLPack", input, nb::inst_name(value).c_str());
  }
  if (imported->device_type() != nb::device::cpu::value) {
    fail("input '{}' must be in the CPU's memory, but is on DLPack device type {}", input, imported->device_type());
  }
  const auto* spelling = std::ranges::find(kSpellings, dlpack_type(imported->dtype(), input), &Spelling::dtype);
  Extents strides(imported->ndim());
  for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = imported->stride(axis) * imported->itemsize();
  nb::object view = checked(PyArray_New(&PyArray_Type, imported->ndim(), imported->shape_ptr(), spelling->numpy_number,
                                        strides.data(), const_cast<void*>(imported->data()), 0, 0, nullptr));
  set_owner(view, nb::capsule(imported.release(), [](void* held) noexcept { delete static_cast<Imported*>(held); }));
  return from_array(std::move(view), spelling->dtype);
}

nb::object make_array(nb::handle value, std::string_view input) {
  try {
    return checked(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError)) throw;
    fail("input '{}' cannot be made into an array: {}", input, nb::str(error.value()).c_str());
  }
}

}  // namespace

DType dlpack_type(nb::dlpack::dtype type, std::string_view input) {
  const auto* spelling = std::ranges::find_if(kSpellings, [&](const Spelling& candidate) {
    return candidate.dlpack_code &&
           type == nb::dlpack::dtype{uint8_t(*candidate.dlpack_code), uint8_t(8 * size_of(candidate.dtype)), 1};
  });
  if (spelling == kSpellings.end()) {
    fail("input '{}' needs numbers with parts of up to 64 bits, or bools, but got DLPack type code {} with {} bits",
         input, type.code, type.bits);
  }
  return spelling->dtype;
}

nb::object with_signs_applied(nb::handle value) {
  return nb::hasattr(value, "resolve_conj") ? value.attr("resolve_conj")().attr("resolve_neg")() : nb::borrow(value);
}

HeldTensor from_python(nb::handle value, std::string_view input) {
  import_numpy();
  const bool is_array = PyArray_Check(value.ptr());
  if (!is_array && nb::hasattr(value, "__dlpack__")) return from_dlpack(with_signs_applied(value), input);
  if (value.is_none()) fail("input '{}' needs an array, but got None", input);
  nb::object array = is_array ? nb::borrow(value) : make_array(value, input);
  const DType dtype = element_type(array, input);
  return from_array(std::move(array), dtype);
}

nb::object numpy_dtype(DType dtype) {
  import_numpy();
  const Spelling& spelling = *std::ranges::find(kSpellings, dtype, &Spelling::dtype);
  if (spelling.extension == nullptr) return checked(PyArray_DescrFromType(spelling.numpy_number));
  try {
    return nb::module_::import_("numpy").attr("dtype")(nb::module_::import_("ml_dtypes").attr(spelling.extension));
  } catch (nb::python_error& error) {
    nb::raise_from(error, PyExc_ImportError, "NumPy holds %s only through another package: pip install ml_dtypes",
                   std::string(name_of(dtype)).c_str());
  }
}

nb::object to_numpy(Tensor tensor) {
  auto* type = reinterpret_cast<PyArray_Descr*>(numpy_dtype(tensor.dtype()).release().ptr());
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, type, tensor.extents().size(), tensor.extents().data(),
                                                  nullptr, tensor.mutable_data(), NPY_ARRAY_WRITEABLE, nullptr));
  set_owner(array, holder_of(std::move(tensor)));
  return array;
}

nb::object to_dlpack(Tensor tensor, int device_type) {
  const Spelling& spelling = *std::ranges::find(kSpellings, tensor.dtype(), &Spelling::dtype);
  if (!spelling.dlpack_code) fail("DLPack cannot hold {}", name_of(tensor.dtype()));
  const nb::dlpack::dtype type{uint8_t(*spelling.dlpack_code), uint8_t(8 * size_of(tensor.dtype())), 1};
  const std::vector<size_t> sizes(tensor.extents().begin(), tensor.extents().end());
  void* data = tensor.mutable_data();
  return nb::ndarray<>(data, sizes.size(), sizes.data(), holder_of(std::move(tensor)), nullptr, type, device_type)
      .cast(nb::rv_policy::reference);
}

std::shared_ptr<const void> keeper_of(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            const nb::gil_scoped_acquire acquired;
            Py_DECREF(held);
          }};
}

}  // namespace tenon::python
