#include "autodiff/blueprint.h"

#include <algorithm>
#include <numeric>

#include "autodiff/gradient.h"
#include "ir/block.h"
#include "ir/state.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMostListed = 12;

std::string gradient_name(const std::string& name) { return name + ".grad"; }

size_t position_of(const Blueprint& model, const std::string& name) {
  const auto port = name.empty() && model.outputs.size() == 1 ? model.outputs.begin()
                                                              : std::ranges::find(model.outputs, name, &Port::name);
  if (port == model.outputs.end()) {
    fail("{}; the outputs are {}",
         name.empty() ? "say which output to differentiate" : "there is no output '" + name + "'",
         join(model.outputs, ", ", [](const Port& output) { return "'" + output.name + "'"; }));
  }
  if (!port->is_single() || !is_float(port->type.dtype))
    fail("a gradient needs a tensor of floats, but output '{}' is {}", port->name, describe(*port));
  return port - model.outputs.begin();
}

Value value_named(Graph& graph, const std::string& name) {
  std::vector<Output> named;
  for (const Input& input : graph.inputs()) named.push_back({input.name, input.node});
  named.insert(named.end(), graph.names.begin(), graph.names.end());
  if (const auto found = std::ranges::find(named, name, &Output::name); found != named.end()) {
    if (is_float(graph[found->node].type.dtype)) return {&graph, found->node};
    fail("a gradient needs floats, but '{}' is {}", name, to_string(graph[found->node].type));
  }
  std::erase_if(named,
                [&](const Output& value) { return is_state(value.name) || !is_float(graph[value.node].type.dtype); });
  fail("the model has no input, weight or value named '{}'; it has {}{}", name,
       join(std::span(named).first(std::min(named.size(), kMostListed)), ", ",
            [](const Output& value) { return "'" + value.name + "'"; }),
       named.size() > kMostListed ? fmt::format(" and {} more", named.size() - kMostListed) : "");
}

/// The greatest number of a symbol that the graph binds.
int64_t last_bound(const Graph& graph) {
  int64_t last = 0;
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (!graph[{index}].control) continue;
    for (const Size& symbol : graph[{index}].control->symbols) last = std::max(last, latest_symbol(symbol));
    for (const Graph& block : graph[{index}].control->blocks) last = std::max(last, last_bound(block));
  }
  return last;
}

/// Adds the gradients of the model's output at `position`, and gives their types.
std::vector<Type> add_gradients(Draft& draft, size_t position, const Derivatives& wanted) {
  if (draft.question)
    fail("there is no gradient of a model whose structure only a run knows: {}", draft.question->reason);
  Graph& graph = draft.graph;
  // A graph that has been rewritten counts its symbols from the start again.
  for (const int64_t last = last_bound(graph); latest_symbol(graph.fresh_symbol()) < last;) continue;
  const auto add_tensors = [](int total, int count) { return total + std::max(count, 0); };
  const int before = std::accumulate(draft.counts.begin(), draft.counts.begin() + position, 0, add_tensors);
  const Value y{&graph, graph.outputs()[before].node};
  Values xs;
  for (const std::string& name : wanted.with_respect_to) xs.push_back(value_named(graph, name));
  if (wanted.is_weighted && !graph.inputs().empty() && is_state(graph.inputs().back().name))
    fail("the gradient of a model with state cannot be weighted");
  if (wanted.is_weighted && std::ranges::any_of(y.shape(), depends_on_data))
    fail("the gradient of '{}' cannot be weighted, as its shape depends on data", wanted.of);
  const Values terms =
      wanted.is_weighted ? gradients({y}, {input(graph, gradient_name(wanted.of), y.type())}, xs) : gradients(y, xs);

  std::vector<Output> outputs = graph.take_outputs();
  auto place = std::ranges::find_if(outputs, [](const Output& output) { return is_state(output.name); });
  std::vector<Type> types;
  for (size_t index = 0; index < terms.size(); ++index) {
    place = outputs.insert(place, {gradient_name(wanted.with_respect_to[index]), terms[index].id}) + 1;
    types.push_back(terms[index].type());
    draft.counts.push_back(1);
  }
  for (const auto& [name, node] : outputs) graph.add_output(name, node);
  return types;
}

}  // namespace

Blueprint differentiate(Blueprint model, const Derivatives& given) {
  if (model.prebuilt) fail("a built library cannot be differentiated; give the model that it was built from");
  const size_t position = position_of(model, given.of);
  Derivatives wanted = given;
  wanted.of = model.outputs[position].name;
  for (const Port& port : model.inputs) {
    if (given.with_respect_to.empty() && port.is_single() && is_float(port.type.dtype) && !port.has_default)
      wanted.with_respect_to.push_back(port.name);
  }
  if (wanted.with_respect_to.empty()) fail("the model has no input of floats; name the weights to differentiate by");

  if (model.redraft) {
    std::set<std::string> weights(wanted.with_respect_to.begin(), wanted.with_respect_to.end());
    for (const Port& port : model.inputs) weights.erase(port.name);
    model.redraft = [redraft = std::move(model.redraft), weights](Facts facts) {
      facts.replaced.insert(weights.begin(), weights.end());
      return redraft(facts);
    };
    if (!weights.empty() && !model.first.question) model.first = model.redraft({});
  }
  const std::vector<Type> types = add_gradients(model.first, position, wanted);
  const auto add_port = [](std::vector<Port>& ports, const std::string& name, const Type& type) {
    if (std::ranges::count(ports, name, &Port::name) > 0) fail("the model would have '{}' twice", name);
    ports.push_back({name, type});
  };
  if (wanted.is_weighted) {
    const Graph& graph = model.first.graph;
    add_port(model.inputs, gradient_name(wanted.of), graph[graph.inputs().back().node].type);
  }
  for (size_t index = 0; index < types.size(); ++index)
    add_port(model.outputs, gradient_name(wanted.with_respect_to[index]), types[index]);
  if (!model.redraft) return model;
  model.redraft = [redraft = std::move(model.redraft), position, wanted](const Facts& facts) {
    Draft draft = redraft(facts);
    add_gradients(draft, position, wanted);
    return draft;
  };
  return model;
}

}  // namespace tenon
