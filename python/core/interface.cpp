#include "core/interface.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/text.h"
#include "onnx/interface.h"
#include "onnx/operators.h"
#include "support/mapped_file.h"

namespace tenon::python {
namespace {

using namespace nb::literals;
using onnx::Declaration;
using onnx::Interface;

template <typename Record>
auto text_of(std::string Record::* member) {
  return [member](const Record& record) { return to_python(record.*member); };
}

nb::object shape_of(const Declaration& declared) {
  if (!declared.shape) return nb::none();
  nb::list sizes;
  for (const onnx::DeclaredSize& size : *declared.shape) {
    if (const auto* name = std::get_if<std::string>(&size)) {
      sizes.append(to_python(*name));
    } else {
      sizes.append(std::holds_alternative<int64_t>(size) ? nb::cast(std::get<int64_t>(size)) : nb::none());
    }
  }
  return sizes;
}

nb::list denotations_of(const Declaration& declared) {
  nb::list denotations;
  for (const std::string& denotation : declared.denotations) denotations.append(to_python(denotation));
  return denotations;
}

nb::dict metadata_of(const Interface& interface) {
  nb::dict entries;
  for (const auto& [key, value] : interface.metadata) entries[to_python(key)] = to_python(value);
  return entries;
}

Interface read_bytes(const nb::bytes& bytes) { return onnx::read_interface({bytes.c_str(), bytes.size()}); }

Interface read_file(const nb::bytes& path) {
  return onnx::read_interface(MappedFile::open({path.c_str(), path.size()})->bytes());
}

}  // namespace

void bind_interface(nb::module_& module) {
  nb::class_<Declaration>(module, "Declaration")
      .def_prop_ro("name", text_of(&Declaration::name))
      .def_prop_ro("type", text_of(&Declaration::type))
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("denotations", denotations_of)
      .def_ro("has_initializer", &Declaration::has_initializer);
  nb::class_<Interface>(module, "Interface")
      .def_ro("ir_version", &Interface::ir_version)
      .def_ro("inputs", &Interface::inputs)
      .def_ro("outputs", &Interface::outputs)
      .def_prop_ro("producer_name", text_of(&Interface::producer_name))
      .def_prop_ro("domain", text_of(&Interface::domain))
      .def_prop_ro("description", text_of(&Interface::description))
      .def_ro("version", &Interface::version)
      .def_prop_ro("graph_name", text_of(&Interface::graph_name))
      .def_prop_ro("graph_description", text_of(&Interface::graph_description))
      .def_prop_ro("metadata", metadata_of);
  module.def("read_interface", read_bytes, "onnx"_a);
  module.def("read_file_interface", read_file, "path"_a);
  module.def("onnx_operators", onnx::operator_names);
}

}  // namespace tenon::python
