// Passing text between Python and Tenon. A model's names, like a file's, may hold any bytes.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace tenon::python {

namespace nb = nanobind;

/// `text` as a string that can always be printed, with escapes such as \xff for bytes that are not UTF-8.
inline nb::str to_python(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace");
  if (result == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(result);
}

}  // namespace tenon::python
