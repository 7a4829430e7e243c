#include "onnx/importer.h"

#include <algorithm>
#include <set>

#include "onnx/custom.h"
#include "onnx/malformed.h"
#include "onnx/operators.h"
#include "onnx/operators/text.h"
#include "onnx/ragged.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::onnx {
namespace {

/// Marks an error that already says where it arose.
struct Located {
  virtual ~Located() = default;
};

template <typename Kind>
struct LocatedError : Kind, Located {
  using Kind::Kind;
};

/// The node's attributes, with those that refer to the enclosing function's replaced by them.
Attributes attributes_of(const NodeProto& node, const Scope& scope) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    const AttributeProto* value = &attribute;
    if (!attribute.reference.empty()) {
      if (scope.arguments == nullptr) malformed("the attribute '{}' is a reference outside a function", attribute.name);
      const auto found = scope.arguments->find(attribute.reference);
      if (found == scope.arguments->end()) continue;
      value = found->second;
      if (value->graph) malformed("passing a graph to a function, as '{}', is not supported", attribute.reference);
    }
    if (!attributes.emplace(attribute.name, value).second)
      malformed("the attribute '{}' is given twice", attribute.name);
  }
  return attributes;
}

int64_t opset_of(const NodeProto& node, const Scope& scope) {
  const auto found = scope.opsets->find(node.domain);
  if (found == scope.opsets->end()) malformed("the model imports no opset for the domain '{}'", node.domain);
  if (found->second < 1 || (node.domain.empty() && found->second > kNewestOpset)) {
    malformed("opset {} is not supported; the newest supported is {}", found->second, kNewestOpset);
  }
  return found->second;
}

}  // namespace

void with_origin(Graph& graph, Source source, const std::function<void()>& step) {
  const Origin origin = std::make_shared<const Source>(std::move(source));
  const Origin outer = std::exchange(graph.current_origin, origin);
  try {
    step();
    graph.current_origin = outer;
  } catch (const Error& error) {
    graph.current_origin = outer;
    if (dynamic_cast<const Located*>(&error) != nullptr) throw;
    if (dynamic_cast<const Malformed*>(&error) != nullptr) throw LocatedError<Malformed>(locate(origin, error.what()));
    throw LocatedError<Error>(locate(origin, error.what()));
  } catch (...) {
    graph.current_origin = outer;
    throw;
  }
}

const Datum& look_up(std::string_view name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent) {
    if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
  }
  malformed("no node, input or initializer defines '{}'", name);
}

Importer::Importer(const ModelProto& model, Storage& storage, const CustomOperators& custom, Graph& graph)
    : model_(model), storage_(storage), custom_(custom), graph_(graph), knowledge_(graph) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

Results Importer::inline_graph(const GraphProto& body, Scope scope, const Results& arguments) {
  if (scope.depth > kMaxNesting)
    malformed("subgraphs and calls of functions are nested more than {} deep", kMaxNesting);
  if (arguments.size() > body.inputs.size()) {
    malformed("its body takes {} inputs, but is given {}", body.inputs.size(), arguments.size());
  }
  count_step();
  for (size_t position = 0; position < arguments.size(); ++position) {
    scope.values[body.inputs[position].name] = arguments[position];
  }
  define_initializers(body, scope);
  for (const NodeProto& node : body.nodes) import_node(node, scope);
  Results results;
  for (const ValueInfoProto& output : body.outputs) results.push_back(look_up(output.name, scope));
  return results;
}

const FunctionProto* Importer::find_function(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

void Importer::check_operators() const {
  std::map<std::string, std::vector<const NodeProto*>> missing;
  std::set<const FunctionProto*> seen;
  std::vector<const GraphProto*> pending = {&model_.graph};
  while (!pending.empty()) {
    const GraphProto& body = *pending.back();
    pending.pop_back();
    for (const NodeProto& node : body.nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) pending.push_back(attribute.graph.get());
      }
      if (const FunctionProto* function = find_function(node)) {
        if (seen.insert(function).second) pending.push_back(&function->body);
      } else if (find_operator(node.domain, node.op_type) == nullptr &&
                 !find_custom(custom_, node.domain, node.op_type)) {
        missing[fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type)].push_back(&node);
      }
    }
  }
  if (missing.empty()) return;
  const auto line = [](const auto& entry) {
    const auto& [name, nodes] = entry;
    const std::string others = nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    return fmt::format("\n  {}, in {}{}", name, label_of(*nodes[0]), others);
  };
  malformed("it uses {} not supported:{}",
            missing.size() == 1 ? "an operator that is" : fmt::format("{} operators that are", missing.size()),
            join(missing, "", line));
}

void Importer::define_initializers(const GraphProto& body, Scope& scope) {
  scope.values.reserve(body.nodes.size() + body.initializers.size());
  for (const TensorProto& initializer : body.initializers) {
    if (scope.values.contains(initializer.name)) continue;
    with_origin(graph_, {fmt::format("initializer '{}'", initializer.name), scope.context}, [&] {
      try {
        if (initializer.data_type == kStringType) {
          scope.values[initializer.name] = Text{constant(graph_, storage_.read(initializer))};
          return;
        }
        // A float may be a weight, whose value must stay out of the code.
        const Value value = storage_.constant(graph_, initializer);

        scope.values[initializer.name] = is_float(value.dtype()) ? value : knowledge_.known().settle(value);
      } catch (const Error& error) {
        throw Malformed(error.what());
      }
    });
  }
}

void Importer::import_node(const NodeProto& node, Scope& scope) {
  with_origin(graph_, {label_of(node), scope.context}, [&] {
    count_step();
    Results results = apply(node, scope);
    for (size_t position = 0; position < node.outputs.size(); ++position) {
      if (node.outputs[position].empty()) continue;
      if (position >= results.size())
        malformed("it names {} outputs, but gives {}", node.outputs.size(), results.size());
      if (const Ragged* ragged = std::get_if<Ragged>(&results[position])) {
        // The caller gets each tensor of a sequence on its own.
        if (scope.depth == 0 &&
            std::ranges::count(model_.graph.outputs, node.outputs[position], &ValueInfoProto::name) > 0)
          results[position] = unpacked(*ragged, knowledge_);
      }
      if (Value* value = std::get_if<Value>(&results[position])) *value = knowledge_.known().settle(*value);
      scope.values[node.outputs[position]] = std::move(results[position]);
    }
  });
}

Results Importer::apply(const NodeProto& node, const Scope& scope) {
  Results inputs;
  for (const std::string_view name : node.inputs) inputs.push_back(name.empty() ? Datum() : look_up(name, scope));
  if (const FunctionProto* function = find_function(node)) return call_function(*function, node, scope, inputs);
  Call call(*this, scope, node, opset_of(node, scope), std::move(inputs), attributes_of(node, scope));
  if (const auto custom = find_custom(custom_, node.domain, node.op_type))
    return apply_custom(custom, call, attributes_of(node, scope));
  const Operator& standard = *find_operator(node.domain, node.op_type);
  std::optional<Results> of_strings = apply_to_strings(standard, call);
  Results results = of_strings ? *std::move(of_strings) : standard.apply(call);
  call.check_all_read();
  return results;
}

Results Importer::call_function(const FunctionProto& function, const NodeProto& node, const Scope& scope,
                                Results inputs) {
  Attributes arguments = attributes_of(node, scope);
  for (const AttributeProto& attribute : function.defaults) arguments.emplace(attribute.name, &attribute);
  Opsets opsets = function.opsets;
  opsets.insert(model_.opsets.begin(), model_.opsets.end());
  inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
  return inline_graph(function.body, {nullptr, &opsets, &arguments, scope.depth + 1, context_within(node, scope)},
                      inputs);
}

void Importer::count_step() {
  if (++steps_ > kMaxNodes || graph_.size() > kMaxNodes)
    malformed("the model expands to more than {} nodes", kMaxNodes);
}

std::string context_within(const NodeProto& node, const Scope& scope) {
  return fmt::format("  inside {}{}{}", label_of(node), scope.context.empty() ? "" : "\n", scope.context);
}

}  // namespace tenon::onnx
