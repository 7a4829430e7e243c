#include "backend/torch/body.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/torch/expressions.h"
#include "ir/print.h"
#include "support/text.h"

namespace tenon::torch {
namespace {

/// Stands on both sides of a node's number until variables have names. No literal holds it.
constexpr char kMark = '\x01';
/// The same for a weight's, so that the script numbers them in the order in which it reads them.
constexpr char kWeightMark = '\x02';
constexpr size_t kLongestInlined = 96;

/// `code` with each reference to a node replaced, in brackets unless it is a whole argument.
std::string resolve(std::string_view code, const std::function<std::string(NodeId)>& replacement) {
  std::string result;
  for (size_t start = 0; (start = code.find(kMark)) != std::string_view::npos;) {
    const size_t end = code.find(kMark, start + 1);
    const std::string text = replacement({std::stoi(std::string(code.substr(start + 1, end - start - 1)))});
    result += code.substr(0, start);
    code.remove_prefix(end + 1);
    const bool opens = result.empty() || result.ends_with('(') || result.ends_with('[') || result.ends_with(", ");
    const bool closes = code.empty() || code[0] == ',' || code[0] == ')' || code[0] == ']';
    result += opens && closes ? text : bracketed(text);
  }
  return result.append(code);
}

std::string reference(NodeId id) { return fmt::format("{0}{1}{0}", kMark, id.index); }

}  // namespace

Body::Body(Module& module, const Graph& graph, const std::vector<std::vector<NodeId>>& users)
    : SizeWriter(module), module_(module), graph_(graph), users_(users) {}

void Body::give(NodeId id, std::string name) {
  closed_[id] = {.type = graph_[id].type};
  given_[id] = std::move(name);
}

void Body::delegate(NodeId id, std::string remark, Writer write) {
  closed_[id] = {.type = graph_[id].type};
  delegated_[id] = {std::move(remark), std::move(write)};
}

const Node& Body::node(NodeId id) const { return closed_.contains(id) ? closed_.at(id) : graph_[id]; }

bool Body::is_private(NodeId id) const {
  return users_[id.index].size() == 1 && std::ranges::count(graph_.outputs(), id, &Output::node) == 0;
}

std::string Body::tensor(NodeId id) {
  if (given_.contains(id)) {
    parameters_.insert(id);
    return given_.at(id);
  }
  if (graph_[id].op == Op::constant) return weight(graph_[id].tensor);
  Statement& statement = statements_[id];
  ++statement.readers;
  statement.reader = current_;
  return reference(id);
}

std::string Body::weight(Tensor tensor) {
  weights_.push_back(std::move(tensor));
  return fmt::format("w[{0}{1}{0}]", kWeightMark, weights_.size() - 1);
}

std::string Body::name_weights(std::string_view code) {
  std::string result;
  for (size_t start = 0; (start = code.find(kWeightMark)) != std::string_view::npos;) {
    const size_t end = code.find(kWeightMark, start + 1);
    const Tensor& tensor = weights_[std::stoul(std::string(code.substr(start + 1, end - start - 1)))];
    result += fmt::format("{}{}", code.substr(0, start), module_.add_weight(tensor));
    code.remove_prefix(end + 1);
  }
  return result.append(code);
}

Body::Code Body::write(const std::vector<NodeId>& results) {
  const std::string returned = join(results, ", ", [&](NodeId id) { return tensor(id); });
  // An expression asks only for earlier nodes, which this loop has yet to reach.
  for (auto next = statements_.end(); next != statements_.begin();) {
    auto& [id, statement] = *--next;
    current_ = id;
    const auto delegate = delegated_.find(id);
    statement.code = delegate == delegated_.end() ? expression_of(*this, graph_[id]) : delegate->second.second(*this);
    statement.remark = delegate == delegated_.end() ? remark_of(graph_[id].origin) : delegate->second.first;
  }
  inline_short_statements();
  statements_[{graph_.size()}].code = returned;
  const std::string definitions = take_definitions();
  return {definitions + name_weights(name_variables()), {parameters_.begin(), parameters_.end()}};
}

void Body::inline_short_statements() {
  std::map<NodeId, std::string> inlined;
  for (auto& [id, statement] : statements_) {
    size_t length = statement.code.size();
    statement.code = resolve(statement.code, [&](NodeId part) {
      const auto found = inlined.find(part);
      if (found == inlined.end()) return reference(part);
      if (length + found->second.size() <= kLongestInlined) {
        length += found->second.size();
        return found->second;
      }
      inlined.erase(found);
      return reference(part);
    });
    if (statement.readers != 1 || !statement.reader.valid() || delegated_.contains(id)) continue;
    const bool is_slight = graph_[id].is_view() || graph_[id].operands.empty() || statement.remark.empty();
    if (is_slight || statement.remark == statements_.at(statement.reader).remark) inlined[id] = statement.code;
  }
  for (const auto& [id, code] : inlined) statements_.erase(id);
}

std::string Body::name_variables() {
  std::map<NodeId, NodeId> last_reader;
  for (const auto& entry : statements_) {
    resolve(entry.second.code, [&](NodeId part) { return reference(last_reader[part] = entry.first); });
  }
  std::map<NodeId, size_t> variables;
  std::set<size_t> free;
  size_t count = 0;
  std::string text;
  std::string remark;
  for (const auto& entry : statements_) {
    const std::string code = resolve(entry.second.code, [&](NodeId part) {
      if (last_reader.at(part) == entry.first) free.insert(variables.at(part));
      return module_.local(variables.at(part));
    });
    if (entry.first.index == graph_.size()) return text + "return " + code + "\n";
    if (!entry.second.remark.empty() && std::exchange(remark, entry.second.remark) != entry.second.remark)
      text += "# " + remark + "\n";
    variables[entry.first] = free.empty() ? count++ : free.extract(free.begin()).value();
    text += fmt::format("{} = {}\n", module_.local(variables[entry.first]), code);
  }
  return text;
}

std::string formula_function(Module& module, const Graph& formula, const std::string& name) {
  return module.function(print(formula, {.origins = false}), name, [&](const std::string& chosen) {
    const std::vector<std::vector<NodeId>> users = users_of(formula);
    Body body(module, formula, users);
    Texts parameters;
    for (const Input& input : formula.inputs()) {
      parameters.push_back(parameters.empty() ? "x" : fmt::format("x{}", parameters.size()));
      body.give(input.node, parameters.back());
    }
    std::string code = body.write({formula.outputs()[0].node}).statements;
    if (identifiers_in(code).contains("device")) code = "device = x.device\n" + code;
    return fmt::format("def {}({}):\n{}", chosen, join(parameters, ", "), indented(code, 1));
  });
}

std::string remark_of(const Origin& origin) {
  if (!origin) return "";
  const std::string& label = origin->label;
  const size_t colon = label.find_last_not_of("0123456789");
  const bool has_column = colon != std::string::npos && label[colon] == ':' && label.find(':') < colon;
  if (!has_column) return one_line(label);
  const std::string line = origin->context.substr(0, origin->context.find('\n'));
  return one_line(label.substr(0, colon) + ": " + line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
}

}  // namespace tenon::torch
