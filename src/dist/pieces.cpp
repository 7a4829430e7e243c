#include "dist/pieces.h"

#include <algorithm>

#include "ir/state.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/prepared.h"

namespace tenon::dist {
namespace {

bool is_fixed(const Share& share) { return share.start.constant() && share.count.constant(); }

bool takes_all(const Node& slice, const Type& source) {
  return slice.type == source && std::ranges::count(slice.sizes, 0) == source.rank() &&
         std::ranges::count(slice.integers, 1) == source.rank();
}

}  // namespace

Piece samples_of(const Graph& graph, const Batch& batch, NodeId id, const Share& samples) {
  const int axis = batch.axes[id.index];
  const Size each = floor_div(graph[id].shape()[axis], batch.size);
  return {id, axis, {samples.start * each, samples.count * each}};
}

Pieces::Pieces(const Blueprint& model, std::vector<bool> whole)
    : model_(model), from_(model.first.graph), whole_(std::move(whole)) {
  const std::vector<bool> constant = constant_nodes(from_);
  for (int32_t index = 0; index < from_.size(); ++index) whole_[index] = whole_[index] && !constant[index];
  to_.precision = from_.precision;
  to_.quantize = from_.quantize;
  for (const Requirement& requirement : from_.requirements()) to_.require(requirement);
  for (const Input& input : from_.inputs()) {
    if (is_state(input.name)) continue;
    to_.current_origin = from_[input.node].origin;
    give({input.node}, {&to_, to_.add_input(input.name, from_[input.node].type, input.default_value)});
  }
}

Pieces::Key Pieces::key_of(const Piece& piece) {
  return {piece.node, piece.axis, piece.share.start.hash(), piece.share.count.hash()};
}

Piece Pieces::normalised(const Piece& piece) const {
  const bool is_all = piece.is_whole() || (piece.share.start == 0 && type_of(piece) == from_[piece.node].type);
  return is_all ? Piece{piece.node} : piece;
}

Type Pieces::type_of(const Piece& piece) const {
  Type type = from_[piece.node].type;
  if (!piece.is_whole()) type.shape[piece.axis] = piece.share.count;
  return type;
}

void Pieces::give(const Piece& piece, Value value) { made_[key_of(normalised(piece))] = value; }

void Pieces::gather(const Team& team, NodeId id, int axis, const std::vector<Share>& shares) {
  whole_[id.index] = false;
  give({id}, all_gather(team, get({id, axis, shares[team.rank]}), axis, shares, from_[id].shape()[axis]));
  whole_[id.index] = true;
}

// The piece that this one is a slice of, if it cannot be computed by itself.
std::optional<Piece> Pieces::wider_piece(const Piece& piece) const {
  if (piece.is_whole()) return std::nullopt;
  const Node& node = from_[piece.node];
  const std::optional<AxisRule> rule = whole_[piece.node.index] ? std::nullopt : rule_for(from_, node, piece.axis);
  if (!rule || (node.op <= Op::constant && !is_fixed(piece.share))) return Piece{piece.node};
  const auto& [start, count] = piece.share;
  if (mod(start, rule->step) == 0 && mod(count, rule->step) == 0) return std::nullopt;
  if (!is_fixed(piece.share) || !rule->step.constant()) return Piece{piece.node};
  const Size first = start - mod(start, rule->step);
  return normalised({piece.node, piece.axis, {first, round_up(start + count, rule->step) - first}});
}

// For each operand, the pieces that make it when they are joined.
std::vector<std::vector<Piece>> Pieces::operands_of(const Piece& piece) const {
  const Node& node = from_[piece.node];
  std::vector<std::vector<Piece>> operands;
  for (const NodeId operand : node.operands) operands.push_back({{operand}});
  if (piece.is_whole()) return operands;
  const AxisRule rule = rule_for(from_, node, piece.axis).value();
  for (const Link& link : rule.links) {
    const NodeId operand = node.operands[link.operand];
    const Size period = floor_div(from_[operand].shape()[link.axis], link.runs);
    const Size start = floor_div(piece.share.start, rule.step) * link.scale + link.offset;
    const Size count = floor_div(piece.share.count, rule.step) * link.scale;
    operands[link.operand].clear();
    for (int64_t run = 0; run < link.runs; ++run)
      operands[link.operand].push_back(normalised({operand, link.axis, {start + period * run, count}}));
  }
  return operands;
}

Value Pieces::get(const Piece& piece) {
  std::map<Key, Piece> missing;
  for (std::vector<Piece> waiting = {normalised(piece)}; !waiting.empty();) {
    const Piece next = waiting.back();
    waiting.pop_back();
    if (made_.contains(key_of(next)) || !missing.emplace(key_of(next), next).second) continue;
    if (const std::optional<Piece> wider = wider_piece(next)) {
      waiting.push_back(*wider);
      continue;
    }
    for (const std::vector<Piece>& parts : operands_of(next)) waiting.insert(waiting.end(), parts.begin(), parts.end());
  }
  for (const auto& [key, needed] : missing) make(needed);
  to_.current_origin = from_[piece.node].origin;
  return made_.at(key_of(normalised(piece)));
}

Value Pieces::make(const Piece& piece) {
  if (const auto known = made_.find(key_of(piece)); known != made_.end()) return known->second;
  to_.current_origin = from_[piece.node].origin;
  const std::optional<Piece> wider = wider_piece(piece);
  const Value value = wider
                          ? slice(make(*wider), piece.axis, {piece.share.start - wider->share.start, piece.share.count})
                          : compute(piece);
  made_[key_of(piece)] = value;
  if (from_[piece.node].control) {
    for (const NodeId result : results_of(from_, piece.node)) make({result});
  }
  return value;
}

Value Pieces::compute(const Piece& piece) {
  Node node = from_[piece.node];
  if (node.op == Op::input) return add_state(piece);
  node.type = type_of(piece);
  node.operands.clear();
  for (const std::vector<Piece>& parts : operands_of(piece)) {
    std::vector<Value> values;
    for (const Piece& part : parts) values.push_back(made_.at(key_of(part)));
    node.operands.push_back((values.size() == 1 ? values[0] : concat(values, parts[0].axis)).id);
  }
  if (piece.is_whole()) return {&to_, to_.add(std::move(node))};

  const Size& start = piece.share.start;
  if (node.op == Op::constant) {
    const Size offset = start * product(std::span(node.shape()).subspan(piece.axis + 1)) * size_of(node.type.dtype);
    node.tensor = node.tensor.part(offset.offset(), node.type.dtype, evaluate(node.shape(), {}));
  } else if (node.op == Op::slice) {
    node.sizes[piece.axis] = 0;
    if (takes_all(node, to_.operand(node).type)) return {&to_, node.operands[0]};
  }
  const bool counts_on = node.op == Op::iota && node.axis() == piece.axis && start != 0;
  const Value value{&to_, to_.add(std::move(node))};
  return counts_on ? value + size_value(to_, start) : value;
}

Value Pieces::add_state(const Piece& piece) {
  std::string name = from_.inputs()[from_[piece.node].axis()].name;
  if (!piece.is_whole()) name += " " + to_string(Shape{piece.axis, piece.share.start, piece.share.count});
  states_.emplace_back(name, piece);
  return input(to_, name, type_of(piece));
}

Blueprint Pieces::finish() && {
  std::map<std::string, NodeId> next_values;
  for (const auto& [name, node] : from_.outputs()) {
    if (is_state(name)) next_values[name] = node;
    if (!is_state(name)) to_.add_output(name, get({node}).id);
  }
  std::map<std::string, Graph> starts;
  // A next value may need more states.
  for (size_t at = 0; at < states_.size(); ++at) {
    const auto [name, piece] = states_[at];
    const std::string& source = from_.inputs()[from_[piece.node].axis()].name;
    if (next_values.contains(source)) to_.add_output(name, get({next_values[source], piece.axis, piece.share}).id);
    const auto start = model_.starts.find(source.substr(kStateMark.size()));
    if (start == model_.starts.end()) continue;
    Graph& graph = starts[name.substr(kStateMark.size())] = start->second;
    if (!piece.is_whole())
      graph.set_output(0,
                       slice({&graph, graph.outputs()[0].node}, piece.axis, {piece.share.start, piece.share.count}).id);
  }
  to_.current_origin = nullptr;
  Blueprint result(std::move(to_));
  result.starts = std::move(starts);
  return result;
}

}  // namespace tenon::dist
