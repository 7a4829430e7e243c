// Passing tensors between Python and Tenon. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <string_view>

#include "ir/tensor.h"

namespace tenon::python {

namespace nb = nanobind;

/// A tensor over memory that stays valid while `keeper` lives.
struct HeldTensor {
  Tensor tensor;
  nb::object keeper;
};

/// The values of an array, a DLPack tensor, a number or a nested list, in their own element type, and in their own
/// memory where that is dense. Anything else is an `Error` that names `input`.
HeldTensor from_python(nb::handle value, std::string_view input);

/// A writable NumPy array that takes over `tensor`, whose data nobody else may hold.
nb::object to_numpy(Tensor tensor);

/// A DLPack capsule that takes over `tensor` likewise.
nb::object to_dlpack(Tensor tensor, int device_type = nb::device::cpu::value);

/// The element type that DLPack spells so, or an `Error` that names `input`.
DType dlpack_type(nb::dlpack::dtype type, std::string_view input);

/// PyTorch conjugates a tensor, and negates the imaginary part of one, by a flag that DLPack does not carry.
nb::object with_signs_applied(nb::handle value);

/// Keeps `object` alive, and may be let go without the GIL.
std::shared_ptr<const void> keeper_of(nb::handle object);

/// NumPy's type for `dtype`. That of bf16 comes from the package ml_dtypes.
nb::object numpy_dtype(DType dtype);

}  // namespace tenon::python
