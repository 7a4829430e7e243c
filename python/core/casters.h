// How Python spells the IR's small types: an element type or a scalar function is its name, and a size is an int or,
// where only a run knows it, a `Symbolic`.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "ir/function.h"
#include "ir/size.h"

namespace tenon::python {

/// A size that is not a constant.
struct Symbolic {
  Size size;
};

}  // namespace tenon::python

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
namespace nanobind::detail {

template <>
struct type_caster<tenon::Size> {
  NB_TYPE_CASTER(tenon::Size, const_name("Size"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    int64_t number = 0;
    tenon::python::Symbolic* symbolic = nullptr;
    if (!try_cast(source, number, false) && (source.is_none() || !try_cast(source, symbolic, false))) return false;
    value = symbolic != nullptr ? symbolic->size : tenon::Size(number);
    return true;
  }

  static handle from_cpp(const tenon::Size& size, rv_policy, cleanup_list*) {
    return (size.constant() ? cast(size.offset()) : cast(tenon::python::Symbolic{size})).release();
  }
};

template <>
struct type_caster<tenon::DType> {
  NB_TYPE_CASTER(tenon::DType, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    std::string_view name;
    const std::optional<tenon::DType> dtype = try_cast(source, name) ? tenon::dtype_named(name) : std::nullopt;
    value = dtype.value_or(tenon::DType::f32);
    return dtype.has_value();
  }

  static handle from_cpp(tenon::DType dtype, rv_policy, cleanup_list*) { return cast(name_of(dtype)).release(); }
};

template <>
struct type_caster<tenon::Function> {
  NB_TYPE_CASTER(tenon::Function, const_name("str"))

  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    std::string_view name;
    if (!try_cast(source, name)) return false;
    for (int row = 0; row <= static_cast<int>(tenon::Function::pow); ++row) {
      value = static_cast<tenon::Function>(row);
      if (traits(value).name == name) return true;
    }
    return false;
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
