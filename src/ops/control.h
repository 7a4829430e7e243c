// Branches, loops, and sizes that depend on data. A block is written with the ordinary operations, in the graph around
// it, and is then cut out; what it uses from before it becomes an operand. Its values are of no use after that.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ops/value.h"
#include "support/error.h"

namespace tenon {

using Values = std::vector<Value>;

/// A new symbol for each element of the integer tensor `x`, whose shape is fixed. A negative element is an error at
/// run time with `message`, in which "{0}" stands for it.
Shape bind_sizes(Value x, std::string message);
/// Makes it an error with `message` if the run gets here and the scalar `condition` is false.
void demand(Value condition, std::string message);

/// Results that no one type can describe, since their ranks or element types differ from case to case.
class VaryingType : public Error {
 public:
  using Error::Error;
};

/// Nodes that have been cut out of a graph.
struct Block {
  Graph graph;
  Values captures;  ///< What its last inputs stand for.
};

/// The block of the nodes and requirements that `write` adds. They leave `graph`, also if it throws.
Block record(Graph& graph, const std::function<Values()>& write);

/// The outputs of one block or the other, by a scalar condition. A size in which they differ becomes a new symbol.
Values branch(Value condition, Block then, Block otherwise);

/// How a loop starts and when it ends.
struct Loop {
  Size turns = INT64_MAX;  ///< At most.
  Values carried;
  bool has_condition = false;  ///< The first carried value is a scalar that ends the loop when it is false.
};

/// Gives the next carried values, and then any others to stack. It may be called several times.
using LoopBody = std::function<Values(const Size& turn, const Values& carried)>;

/// The last carried values, and then the others stacked along a new first axis. A carried value may change its sizes
/// from turn to turn, and a stacked one may not.
Values loop(Graph& graph, const Loop& start, const LoopBody& body);

}  // namespace tenon
