#include "core/ports.h"

#include "core/arrays.h"
#include "core/text.h"
#include "driver/feeds.h"
#include "support/error.h"

namespace tenon::python {
namespace {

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

nb::object value_of(const Port& port, Items items) {
  if (!items) return nb::none();
  if (!port.is_sequence && items->size() == 1) return to_numpy(std::move(items->front()));
  nb::list arrays;
  for (Tensor& tensor : *items) arrays.append(to_numpy(std::move(tensor)));
  return arrays;
}

void bind_port(nb::module_& module) {
  nb::class_<Port>(module, "Port", "An input or an output of a model.")
      .def_prop_ro("name", [](const Port& port) { return to_python(port.name); })
      .def_prop_ro("dtype", [](const Port& port) { return numpy_dtype(port.type.dtype); })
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
