#include "core/plugins.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "core/arrays.h"
#include "core/model.h"
#include "core/text.h"
#include "driver/options.h"
#include "lang/language.h"
#include "plugin/library.h"
#include "support/display.h"
#include "support/error.h"

namespace tenon::python {
namespace {

using namespace nb::literals;
/// A Python object that any thread may let go of.
using Shared = std::shared_ptr<const nb::object>;

Shared share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire acquired;
            delete held;
          }};
}

/// Does `work` with the GIL. What it raises becomes an `Error` with the traceback, but for the likes of Ctrl-C.
template <typename Work>
auto in_python(const Work& work) {
  const nb::gil_scoped_acquire acquired;
  try {
    return work();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const nb::object describe = nb::module_::import_("tenon._operators").attr("describe_exception");
    throw Error(nb::cast<std::string>(describe(error.value())));
  }
}

nb::object size_object(const Size& size) { return size.constant() ? nb::cast(size.offset()) : nb::cast(size); }

/// Python may keep what it is given, so arrays are copies.
nb::dict attributes_object(const CustomAttributes& attributes) {
  using Kind = CustomAttribute::Kind;
  nb::dict result;
  for (const CustomAttribute& attribute : attributes) {
    nb::list items;
    for (const Size& size : attribute.integers)
      items.append(attribute.kind == Kind::flag ? nb::cast(size != 0) : size_object(size));
    for (const double real : attribute.reals) items.append(real);
    for (const std::string& text : attribute.texts) items.append(to_python(text));
    if (attribute.kind == Kind::tensor) items.append(to_numpy(attribute.tensor.clone()));
    result[to_python(attribute.name)] = attribute.is_list ? nb::object(items) : nb::object(items[0]);
  }
  return result;
}

nb::list call_with(nb::handle function, std::span<const Tensor> inputs, const CustomAttributes& attributes) {
  nb::list arrays;
  for (const Tensor& input : inputs) arrays.append(to_numpy(input.clone()));
  return nb::list(function(arrays, attributes_object(attributes)));
}

/// None leaves the zeros of a gradient.
void store(nb::handle value, size_t position, Tensor& result) {
  if (value.is_none()) return;
  const nb::object array =
      nb::module_::import_("tenon._operators").attr("as_result")(value, numpy_dtype(result.dtype()));
  const HeldTensor held = from_python(array, "result");
  if (held.tensor.dtype() != result.dtype() || held.tensor.extents() != result.extents()) {
    fail("its result {} must be {}, but is {}", position + 1, describe(result.dtype(), result.extents()),
         describe(held.tensor.dtype(), held.tensor.extents()));
  }
  std::copy_n(held.tensor.data(), result.bytes(), result.mutable_data());
}

void store_all(const nb::list& values, std::span<Tensor> results) {
  if (values.size() != results.size())
    fail("it must give {}, but gave {}", counted(std::ssize(results), "result"), values.size());
  for (size_t position = 0; position < results.size(); ++position) store(values[position], position, results[position]);
}

Extents measure(const nb::list& values, std::span<const CustomOperator::Axis> open) {
  Extents sizes;
  for (const auto [result, axis] : open) {
    if (result >= values.size()) fail("it gave only {}", counted(values.size(), "result"));
    const Extents extents = from_python(values[result], "result").tensor.extents();
    if (axis >= extents.size()) fail("its result {} has too few axes", result + 1);
    sizes.push_back(extents[axis]);
  }
  return sizes;
}

std::vector<OpenType> apply_rule(nb::handle rule, std::span<const Type> inputs, const CustomAttributes& attributes) {
  nb::list given;
  for (const Type& type : inputs) {
    nb::list sizes;
    for (const Size& size : type.shape) sizes.append(size_object(size));
    given.append(nb::make_tuple(numpy_dtype(type.dtype), nb::tuple(sizes)));
  }
  std::vector<OpenType> types;
  for (const nb::handle result : rule(given, attributes_object(attributes))) {
    types.push_back(
        {from_python(result[0], "result").tensor.dtype(), nb::cast<std::vector<std::optional<Size>>>(result[1])});
  }
  return types;
}

/// `callbacks` is a `tenon._operators.Callbacks`.
void add_python_operator(lang::Options& program, std::string domain, std::string name, const nb::object& callbacks) {
  const Shared shared = share(callbacks);
  CustomOperator custom{std::move(domain), std::move(name)};
  custom.compute = [shared](std::span<const Tensor> inputs, const CustomAttributes& attributes, std::span<Tensor> to) {
    in_python([&] { store_all(call_with(shared->attr("compute"), inputs, attributes), to); });
  };
  custom.measure = [shared](std::span<const Tensor> inputs, const CustomAttributes& attributes,
                            std::span<const CustomOperator::Axis> open) {
    return in_python([&] { return measure(call_with(shared->attr("compute"), inputs, attributes), open); });
  };
  if (nb::cast<bool>(callbacks.attr("has_shape_rule"))) {
    custom.shape_rule = [shared](Graph&, std::span<const Type> inputs, const CustomAttributes& attributes, size_t) {
      return in_python([&] { return apply_rule(shared->attr("shape_rule"), inputs, attributes); });
    };
  }
  if (nb::cast<bool>(callbacks.attr("has_gradient"))) {
    custom.gradient = [shared](std::span<const Tensor> inputs, const CustomAttributes& attributes,
                               std::span<Tensor> to) {
      in_python([&] { store_all(call_with(shared->attr("gradient")(to.size()), inputs, attributes), to); });
    };
  }
  add_operator(program.operators, std::make_shared<const CustomOperator>(std::move(custom)));
}

Size positive(const Size& divisor) {
  if (at_most(1, divisor) == Truth::no) fail("a size cannot be divided by {}", to_string(divisor));
  return divisor;
}

void bind_size(nb::module_& module) {
  nb::class_<Size> type(module, "Size", "A size that only a run knows, as a formula.");
  type.def(nb::init_implicit<int64_t>());
  const auto bind_both_ways = [&](const std::string& name, Size (*apply)(const Size&, const Size&)) {
    type.def(("__" + name + "__").c_str(), [apply](const Size& a, const Size& b) { return size_object(apply(a, b)); },
             nb::is_operator());
    type.def(("__r" + name + "__").c_str(), [apply](const Size& a, const Size& b) { return size_object(apply(b, a)); },
             nb::is_operator());
  };
  bind_both_ways("add", [](const Size& a, const Size& b) { return a + b; });
  bind_both_ways("sub", [](const Size& a, const Size& b) { return a - b; });
  bind_both_ways("mul", [](const Size& a, const Size& b) { return a * b; });
  bind_both_ways("floordiv", [](const Size& a, const Size& b) { return floor_div(a, positive(b)); });
  bind_both_ways("mod", [](const Size& a, const Size& b) { return mod(a, positive(b)); });
  type.def_static("min", [](const Size& a, const Size& b) { return size_object(min(a, b)); })
      .def_static("max", [](const Size& a, const Size& b) { return size_object(max(a, b)); })
      .def(
          "__eq__", [](const Size& a, const Size& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](const Size& size) { return size.hash(); })
      .def("__repr__", [](const Size& size) { return to_python(to_string(size)); });
}

}  // namespace

void bind_plugins(nb::module_& module) {
  bind_size(module);
  module.def("add_operator", add_python_operator, "program"_a, "domain"_a, "name"_a, "callbacks"_a);
  module.def(
      "load_plugin",
      [](const nb::bytes& path, CompileOptions& options, lang::Options& program) {
        load_plugin(path_of(path), options.plugins, program.operators);
      },
      "path"_a, "options"_a, "program"_a);
}

}  // namespace tenon::python
