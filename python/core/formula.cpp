#include "core/formula.h"

#include "core/arrays.h"
#include "driver/formula.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

void compile_formula(Formula* formula, const nb::bytes& text, size_t count, const CompileOptions& options) {
  const std::string_view view(text.c_str(), text.size());
  const nb::gil_scoped_release released;
  new (formula) Formula(formula_graph(view, count), options);
}

nb::object apply_formula(const Formula& formula, const nb::tuple& inputs) {
  std::vector<Tensor> tensors;
  std::vector<nb::object> keepers;
  for (const nb::handle value : inputs) {
    auto [tensor, keeper] = from_python(value, formula.model().inputs().at(tensors.size()).name);
    tensors.push_back(std::move(tensor));
    keepers.push_back(std::move(keeper));
  }
  return to_numpy([&] {
    const nb::gil_scoped_release released;
    return formula.apply(tensors);
  }());
}

}  // namespace

void bind_formula(nb::module_& module) {
  nb::class_<Formula>(module, "Formula")
      .def("__init__", compile_formula, "text"_a, "count"_a, "options"_a)
      .def("apply", apply_formula, "inputs"_a);
}

}  // namespace tenon::python
