// Communication as nodes of one rank's graph. A node only moves bytes, between the plan's own buffers. Sums are
// ordinary nodes, which add in the order of the ranks and fuse with what follows them.
//
// Every rank must append matching calls in the same order.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dist/world.h"
#include "ops/value.h"

namespace tenon::dist {

/// One rank among others.
struct Team {
  int rank = 0;
  int ranks = 1;
  World* world = nullptr;  ///< Null for a graph that is only planned.
};

/// Consecutive positions.
struct Share {
  Size start;
  Size count;
};

/// `length` positions in `count` nearly equal shares, of which all but the last begin and end at multiples of
/// `granule`. Some may be empty. A length that is not constant has no granule.
std::vector<Share> shares_of(const Size& length, int count, int64_t granule = 1);

/// One message of a node. Its `integers` hold the first two fields of each, and its `sizes` the others.
struct Transfer {
  static constexpr int64_t kReceived = -1;

  int64_t operand = kReceived;  ///< The one that is sent from, unless the message is received into the result.
  int peer = 0;
  Size offset;  ///< In bytes.
  Size bytes;
};
std::vector<Transfer> transfers_of(const Node& node);

void send(const Team& team, Value x, int peer);
Value receive(const Team& team, Graph& graph, const Type& type, int peer);
/// Sends `x` to each of `peers`, each of which calls `receive`.
void broadcast(const Team& team, Value x, const std::vector<int>& peers);

/// The tensor with `length` positions along `axis`, of which each rank has its one of `shares` as `part`.
Value all_gather(const Team& team, Value part, int axis, const std::vector<Share>& shares, const Size& length);
/// The sum of every rank's `x`.
Value all_reduce(const Team& team, Value x);

/// Messages that one node starts and another waits for.
class Exchange {
 public:
  Exchange(const Team& team, Graph& graph, std::string name) : team_(team), graph_(&graph), name_(std::move(name)) {}

  /// Sends some elements of `x`, counted in row-major order.
  void send(Value x, int peer, const Share& elements);
  /// Receives a tensor whose elements come from `peers` in turn, as many from each as `counts` says. All the tensors
  /// of an exchange have one element type.
  void receive(const Type& type, const std::vector<int>& peers, const Shape& counts);

  /// Appends a node that starts the messages and goes on.
  void start();
  /// Appends a node that waits for them, and starts them if need be. Gives the tensors that are received.
  std::vector<Value> finish();

 private:
  Value append(bool waits);

  Team team_;
  Graph* graph_;
  std::string name_;
  std::vector<NodeId> sent_;
  std::vector<Transfer> transfers_;
  std::vector<Type> received_;
  Size received_count_;
  NodeId started_;
  std::shared_ptr<Requests> requests_ = std::make_shared<Requests>();
};

/// The sums over all ranks of tensors of one element type, in stages between which other nodes may be appended. Two
/// ranks swap their tensors. With more, each adds up a share of a large tensor, and then the shares are gathered.
class AllReduce {
 public:
  AllReduce(const Team& team, std::vector<Value> terms);

  /// Starts the first messages.
  void start() { first_.start(); }
  /// If there are shares to gather, waits for them and starts that.
  void advance();
  /// Waits for all, and gives the sums.
  std::vector<Value> finish();

 private:
  bool is_scattered(Value term) const;
  bool gathers() const;
  void add_up();

  Team team_;
  std::vector<Value> terms_;
  Exchange first_;
  Exchange second_;
  std::vector<Value> sums_;
};

}  // namespace tenon::dist
