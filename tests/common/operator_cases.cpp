#include "common/operator_cases.h"

#include <algorithm>
#include <numeric>

#include "common/compare.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "support/error.h"

namespace tenon::test {
namespace {

Graph graph_of(const OperatorCase& example, Form form) {
  Graph graph;
  std::vector<Value> operands;
  for (const Tensor& operand : example.operands) {
    const std::string name = fmt::format("x{}", operands.size());
    Shape shape = shape_of(operand.extents());
    for (size_t axis = 0; form == Form::symbolic && axis < shape.size(); ++axis) {
      shape[axis] = Size::symbol(fmt::format("{}_{}", name, axis));
    }
    const bool is_constant = form == Form::folded || (form == Form::weights && !operands.empty());
    operands.push_back(is_constant ? constant(graph, operand) : input(graph, name, {operand.dtype(), shape}));
  }
  graph.add_output("result", example.operation(operands).id);
  verify(graph);
  return graph;
}

std::string check_graph(const OperatorCase& example, const Graph& graph, const Runner& run) {
  try {
    const Tensor got = run(graph, {example.operands.begin(), example.operands.begin() + graph.inputs().size()}).at(0);
    if (!example.error.empty()) return "there was no error";
    return example.tolerance == 0 ? bit_difference(got, example.result)
                                  : difference(got, example.result, example.tolerance);
  } catch (const Error& error) {
    const std::string message = error.what();
    return !example.error.empty() && message.find(example.error) != std::string::npos ? "" : "error: " + message;
  }
}

}  // namespace

Tensor tensor(DType dtype, Extents extents, const std::vector<long double>& elements) {
  Tensor result = Tensor::allocate(dtype, std::move(extents));
  expect(result.count() == std::ssize(elements), "the elements fill the tensor");
  for (int64_t position = 0; position < result.count(); ++position) {
    const long double value = elements[position];
    if (is_float(dtype)) {
      result.set(position, Scalar::of(dtype, static_cast<double>(value)));
    } else {
      result.set(position, {dtype, value < 0 ? -static_cast<uint64_t>(-value) : static_cast<uint64_t>(value)});
    }
  }
  return result;
}

Tensor list(DType dtype, const std::vector<long double>& elements) {
  return tensor(dtype, {std::ssize(elements)}, elements);
}

Tensor counting(Extents extents) {
  std::vector<long double> elements(byte_count(DType::u8, extents));
  std::iota(elements.begin(), elements.end(), 0);
  return tensor(DType::f32, std::move(extents), elements);
}

const OperatorCases& operator_cases() {
  static const OperatorCases cases = [] {
    OperatorCases all;
    add_map_cases(all);
    add_movement_cases(all);
    add_sum_cases(all);
    return all;
  }();
  return cases;
}

std::string check(const OperatorCase& example, const Runner& run) {
  for (const Form form : {Form::symbolic, Form::fixed, Form::weights, Form::folded}) {
    if (form < example.first_form) continue;
    if (form == Form::weights && example.operands.size() == 1) continue;
    std::string fault = check(example, form, run);
    if (!fault.empty()) return fault;
  }
  return "";
}

std::string check(const OperatorCase& example, Form form, const Runner& run) {
  const Graph graph = graph_of(example, form);
  const std::string fault = check_graph(example, graph, run);
  return fault.empty() ? "" : fault + "\n" + print(graph);
}

}  // namespace tenon::test
