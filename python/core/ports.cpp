#include "core/ports.h"

#include "core/arrays.h"
#include "core/text.h"
#include "driver/feeds.h"
#include "ir/strings.h"
#include "support/error.h"

namespace tenon::python {
namespace {

nb::object numpy() { return nb::module_::import_("numpy"); }

std::string_view text_of(const Port& port, nb::handle element) {
  if (PyBytes_Check(element.ptr())) return {PyBytes_AsString(element.ptr()), nb::len(element)};
  if (!PyUnicode_Check(element.ptr()))
    fail("input '{}' must hold strings, but has an element of type {}", port.name, nb::inst_name(element).c_str());
  Py_ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(element.ptr(), &length);
  if (text != nullptr) return {text, static_cast<size_t>(length)};
  PyErr_Clear();
  fail("input '{}' has a string that cannot be written in UTF-8", port.name);
}

Tensor strings_for(const Port& port, nb::handle value) {
  const nb::object array = numpy().attr("asarray")(value, "O");
  Extents extents;
  for (const nb::handle size : array.attr("shape")) extents.push_back(nb::cast<int64_t>(size));
  const nb::object elements = array.attr("ravel")().attr("tolist")();
  std::vector<std::string_view> strings;
  for (const nb::handle element : elements) strings.push_back(text_of(port, element));
  if (port.has_rank && extents.size() != port.type.shape.size())
    fail("input '{}' must be {}, but its shape is {}", port.name, describe(port), to_string(tenon::shape_of(extents)));
  try {
    return pack_strings(strings, std::move(extents));
  } catch (const Error& error) {
    fail("input '{}': {}", port.name, error.what());
  }
}

nb::object strings_to_numpy(const Tensor& tensor) {
  nb::list strings;
  for (const std::string_view text : strings_in(tensor)) strings.append(to_python(text));
  nb::list shape;
  for (const int64_t size : std::span(tensor.extents()).first(tensor.extents().size() - 1)) shape.append(size);
  return numpy().attr("array")(strings, "O").attr("reshape")(shape);
}

nb::object dtype_of(const Port& port) {
  return port.is_text ? numpy().attr("dtype")("O") : numpy_dtype(port.type.dtype);
}

nb::object shape_of(const Port& port) {
  if (!port.has_rank) return nb::none();
  nb::list sizes;
  for (const Size& size : port.type.shape) {
    sizes.append(size.constant() ? nb::cast(*size.constant()) : to_python(to_string(size)));
  }
  return nb::tuple(sizes);
}

}  // namespace

Tensor tensor_for(const Port& port, nb::handle value, std::vector<nb::object>& keepers) {
  if (port.is_text) return strings_for(port, value);
  auto [tensor, keeper] = from_python(value, port.name);
  keepers.push_back(std::move(keeper));
  // NumPy takes an empty list for floats, whatever it was meant to hold.
  if (tensor.bytes() == 0) return Tensor::allocate(port.type.dtype, tensor.extents());
  return convert_feed(port, std::move(tensor));
}

Items items_for(const Port& port, nb::handle value, std::vector<nb::object>& keepers) {
  if (port.is_optional && value.is_none()) return std::nullopt;
  if (!port.is_sequence) return std::vector{tensor_for(port, value, keepers)};
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    fail("input '{}' is a sequence and needs a list of arrays, but got a {}", port.name, nb::inst_name(value).c_str());
  std::vector<Tensor> tensors;
  for (const nb::handle item : nb::tuple(value)) tensors.push_back(tensor_for(port, item, keepers));
  return tensors;
}

nb::object array_of(const Port& port, Tensor tensor) {
  return port.is_text ? strings_to_numpy(tensor) : to_numpy(std::move(tensor));
}

nb::object value_of(const Port& port, Items items) {
  if (!items) return nb::none();
  if (!port.is_sequence && items->size() == 1) return array_of(port, std::move(items->front()));
  nb::list arrays;
  for (Tensor& tensor : *items) arrays.append(to_numpy(std::move(tensor)));
  return arrays;
}

void bind_port(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or an output of a model.")
      .def_prop_ro("name", [](const Port& port) { return to_python(port.name); })
      .def_prop_ro("dtype", dtype_of)
      .def_prop_ro("shape", shape_of,
                   "A number for each fixed size, and a name or a formula for each free one. None if even the number "
                   "of axes is free.")
      .def_ro("has_default", &Port::has_default, "Whether a run may leave this input out.")
      .def_ro("is_sequence", &Port::is_sequence, "Whether its value is a list of arrays.")
      .def_ro("is_optional", &Port::is_optional, "Whether its value may be None.")
      .def("__repr__",
           [](const Port& port) { return to_python(fmt::format("<Port {}: {}>", port.name, describe(port))); });
}

}  // namespace tenon::python
