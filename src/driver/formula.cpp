#include "driver/formula.h"

#include "driver/feeds.h"
#include "ops/expr.h"
#include "support/error.h"

namespace tenon {

Graph formula_graph(std::string_view text, size_t count) {
  Graph graph;
  const Type type{DType::f32, {Size::symbol("rows"), Size::symbol("width")}};
  std::vector<Value> inputs;
  for (size_t position = 0; position < count; ++position)
    inputs.push_back(input(graph, expr_input_name(position), type));
  graph.add_output("result", expr(text, inputs).id);
  return graph;
}

Tensor Formula::apply(std::span<const Tensor> inputs) const {
  expect(inputs.size() == model_.inputs().size(), "a formula gets all its inputs");
  const Tensor& x = inputs[0];
  const int64_t width = x.extents().empty() ? 1 : x.extents().back();
  const Extents flat = {width == 0 ? 0 : x.count() / width, width};
  std::vector<NamedTensor> feeds;
  for (const Tensor& given : inputs) {
    const Port& port = model_.inputs()[feeds.size()];
    if (given.extents() != x.extents()) {
      fail("expr: inputs must have one shape, but x is {} and {} is {}", describe(x.dtype(), x.extents()), port.name,
           describe(given.dtype(), given.extents()));
    }
    feeds.push_back({port.name, convert_feed(port, given).reshaped(flat)});
  }
  return model_.run(feeds)[0].reshaped(x.extents());
}

}  // namespace tenon
