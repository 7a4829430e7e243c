#include "dist/collectives.h"

#include <algorithm>
#include <numeric>

#include "ir/external.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "support/error.h"

namespace tenon::dist {
namespace {

/// Up to this many bytes from a rank, a second round of messages would cost more than it saves.
constexpr double kMostSwappedBytes = 64 << 10;

Share all_of(Value x) { return {0, product(x.shape())}; }

std::vector<int> every_rank(const Team& team) {
  std::vector<int> ranks(team.ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void post(World& world, const Node& node, std::span<void* const> operands, void* result, const Extents& sizes,
          Requests& requests) {
  for (size_t at = 0; at < sizes.size(); at += 2) {
    const int64_t operand = node.integers[at];
    const int peer = static_cast<int>(node.integers[at + 1]);
    if (operand == Transfer::kReceived) {
      world.receive(static_cast<char*>(result) + sizes[at], sizes[at + 1], peer, requests);
    } else {
      world.send(static_cast<char*>(operands[operand]) + sizes[at], sizes[at + 1], peer, requests);
    }
  }
}

}  // namespace

std::vector<Share> shares_of(const Size& length, int count, int64_t granule) {
  const Size units = ceil_div(length, granule);
  std::vector<Share> shares;
  for (int index = 0; index < count; ++index) {
    Share share{floor_div(units, count) * index + min(mod(units, count), index),
                floor_div(units + (count - 1 - index), count)};
    if (granule > 1) {
      share.start = min(share.start * granule, length);
      share.count = min(share.count * granule, length - share.start);
    }
    shares.push_back(share);
  }
  return shares;
}

std::vector<Transfer> transfers_of(const Node& node) {
  std::vector<Transfer> transfers;
  for (size_t at = 0; at < node.sizes.size(); at += 2)
    transfers.push_back(
        {node.integers[at], static_cast<int>(node.integers[at + 1]), node.sizes[at], node.sizes[at + 1]});
  return transfers;
}

void Exchange::send(Value x, int peer, const Share& elements) {
  if (is_complex(x.dtype())) fail("{} cannot be sent between ranks, as it is complex", to_string(x.type()));
  const int64_t operand = std::ranges::find(sent_, x.id) - sent_.begin();
  if (operand == std::ssize(sent_)) sent_.push_back(x.id);
  transfers_.push_back({operand, peer, elements.start * size_of(x.dtype()), elements.count * size_of(x.dtype())});
}

void Exchange::receive(const Type& type, const std::vector<int>& peers, const Shape& counts) {
  if (is_complex(type.dtype)) fail("{} cannot be sent between ranks, as it is complex", to_string(type));
  expect(received_.empty() || received_[0].dtype == type.dtype, "an exchange receives one element type");
  Size offset = received_count_;
  for (size_t at = 0; at < peers.size(); ++at) {
    transfers_.push_back(
        {Transfer::kReceived, peers[at], offset * size_of(type.dtype), counts[at] * size_of(type.dtype)});
    offset = offset + counts[at];
  }
  received_.push_back(type);
  received_count_ = received_count_ + product(type.shape);
}

Value Exchange::append(bool waits) {
  Node node{.op = Op::external, .operands = sent_};
  node.type = received_.size() == 1 ? received_[0]
                                    : Type{received_.empty() ? DType::u8 : received_[0].dtype, {received_count_}};
  External external{.name = !waits ? "start " + name_ : started_.valid() ? "finish " + name_ : name_};
  if (started_.valid()) {
    // What is sent stays among the operands, which keeps its memory until then.
    node.operands.insert(node.operands.begin(), started_);
    external.completes = true;
  } else {
    for (const Transfer& transfer : transfers_) {
      node.integers.insert(node.integers.end(), {transfer.operand, transfer.peer});
      node.sizes.insert(node.sizes.end(), {transfer.offset, transfer.bytes});
    }
  }
  external.communicate = [world = team_.world, requests = requests_, waits](
                             const Node& node, std::span<void* const> operands, void* result, const Extents& sizes) {
    expect(world != nullptr, "a graph that runs has ranks to talk to");
    post(*world, node, operands, result, sizes, *requests);
    if (waits) return world->wait(*requests);
    world->test(*requests);
  };
  node.external = std::make_shared<const External>(std::move(external));
  return {graph_, graph_->add(std::move(node))};
}

void Exchange::start() { started_ = append(/*waits=*/false).id; }

std::vector<Value> Exchange::finish() {
  const Value all = append(/*waits=*/true);
  if (received_.size() == 1) return {all};
  std::vector<Value> values;
  Size offset = 0;
  for (const Type& type : received_) {
    values.push_back(reshape(slice(all, 0, {offset, product(type.shape)}), type.shape));
    offset = offset + product(type.shape);
  }
  return values;
}

void broadcast(const Team& team, Value x, const std::vector<int>& peers) {
  Exchange exchange(team, *x.graph, "send");
  for (const int peer : peers) exchange.send(x, peer, all_of(x));
  if (!peers.empty()) exchange.finish();
}

void send(const Team& team, Value x, int peer) { broadcast(team, x, {peer}); }

Value receive(const Team& team, Graph& graph, const Type& type, int peer) {
  Exchange exchange(team, graph, "receive");
  exchange.receive(type, {peer}, {product(type.shape)});
  return exchange.finish()[0];
}

Value all_gather(const Team& team, Value part, int axis, const std::vector<Share>& shares, const Size& length) {
  const bool is_outermost = product(std::span(part.shape()).first(axis)) == 1;
  if (!is_outermost && !length.constant())
    return move_axis(all_gather(team, move_axis(part, axis, 0), 0, shares, length), 0, axis);
  const auto with_length = [&](const Size& size) {
    Type type = part.type();
    type.shape[axis] = size;
    return type;
  };
  // Parts that follow each other in memory arrive in their places, this rank's too. Others are joined by their reader.
  Exchange exchange(team, *part.graph, "all-gather");
  Shape counts;
  for (int peer = 0; peer < team.ranks; ++peer) {
    counts.push_back(product(with_length(shares[peer].count).shape));
    if (!is_outermost && peer == team.rank) continue;
    exchange.send(part, peer, all_of(part));
    if (!is_outermost) exchange.receive(with_length(shares[peer].count), {peer}, {counts.back()});
  }
  if (is_outermost) exchange.receive(with_length(length), every_rank(team), counts);
  std::vector<Value> parts = exchange.finish();
  if (!is_outermost) parts.insert(parts.begin() + team.rank, part);
  return concat(parts, axis);
}

Value all_reduce(const Team& team, Value x) { return AllReduce(team, {x}).finish()[0]; }

AllReduce::AllReduce(const Team& team, std::vector<Value> terms)
    : team_(team),
      terms_(std::move(terms)),
      first_(team, *terms_.at(0).graph, "all-reduce"),
      second_(team, *terms_[0].graph, "all-gather") {
  for (const Value term : terms_) {
    const std::vector<Share> shares =
        is_scattered(term) ? shares_of(product(term.shape()), team.ranks) : std::vector(team.ranks, all_of(term));
    const Type type = is_scattered(term) ? Type{term.dtype(), {shares[team.rank].count}} : term.type();
    for (int peer = 0; peer < team.ranks; ++peer) {
      if (peer == team.rank) continue;
      first_.send(term, peer, shares[peer]);
      first_.receive(type, {peer}, {shares[team.rank].count});
    }
  }
}

bool AllReduce::is_scattered(Value term) const {
  const double bytes = estimate(product(term.shape())) * size_of(term.dtype());
  return team_.ranks > 2 && bytes * (team_.ranks - 1) > kMostSwappedBytes;
}

bool AllReduce::gathers() const {
  return std::ranges::any_of(terms_, [&](Value term) { return is_scattered(term); });
}

void AllReduce::add_up() {
  const std::vector<Value> received = first_.finish();
  auto next = received.begin();
  for (const Value term : terms_) {
    const std::vector<Share> shares = shares_of(product(term.shape()), team_.ranks);
    const auto& [start, count] = shares[team_.rank];
    const Value own = is_scattered(term) ? slice(merge_axes(term, 0, term.rank()), 0, {start, count}) : term;
    Value sum = team_.rank == 0 ? own : *next++;
    for (int peer = 1; peer < team_.ranks; ++peer) sum = sum + (peer == team_.rank ? own : *next++);
    sums_.push_back(sum);
    if (!is_scattered(term)) continue;

    Shape counts;
    for (int peer = 0; peer < team_.ranks; ++peer) {
      second_.send(sum, peer, all_of(sum));
      counts.push_back(shares[peer].count);
    }
    second_.receive(term.type(), every_rank(team_), counts);
  }
}

void AllReduce::advance() {
  if (!gathers()) return;
  add_up();
  second_.start();
}

std::vector<Value> AllReduce::finish() {
  if (sums_.empty()) add_up();
  if (!gathers()) return sums_;
  const std::vector<Value> gathered = second_.finish();
  auto next = gathered.begin();
  for (size_t at = 0; at < terms_.size(); ++at) {
    if (is_scattered(terms_[at])) sums_[at] = *next++;
  }
  return sums_;
}

}  // namespace tenon::dist
