// The graph IR: nodes in single assignment, each of which is one tensor value.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/function.h"
#include "ir/tensor.h"
#include "ir/type.h"
#include "support/id.h"

namespace tenon {

class Graph;
struct Control;
struct External;
using NodeId = Id<struct Node>;

/// What the model's author asks of some nodes.
struct Hints {
  bool no_grad = false;    ///< Gradients take them for constants.
  bool recompute = false;  ///< A backward pass computes them again, so that they need not be kept.
  bool preserve = false;   ///< They are stored, and never computed twice.
  bool in_place = false;   ///< They overwrite an operand that nothing needs afterwards.
  /// Not 0 in the copies that a backward pass makes, which are merged only with those of the same number.
  int32_t replica = 0;
  std::vector<std::string> notes;  ///< Text for the plan and for plugins.

  bool operator==(const Hints&) const = default;
};

/// Where in the user's model something came from.
struct Source {
  std::string label;    ///< Opens a message: "node 'fc1' (Gemm)" or "model.tn:4:14".
  std::string context;  ///< Lines that follow a message: the source line, and the calls that led there.
  Hints hints;
};
using Origin = std::shared_ptr<const Source>;

/// `message` between the origin's label and context.
std::string locate(const Origin& origin, const std::string& message);
/// The origin's hints, of which there are none if it is null.
const Hints& hints_of(const Origin& origin);
/// An origin at the same place with other hints.
Origin with_hints(const Origin& origin, Hints hints);

/// The primitives. Each comment names the operands, then the attributes of `Node` that apply.
enum class Op : uint8_t {
  input,      ///< `integers[0]` is its position among the graph's inputs.
  constant,   ///< `tensor`.
  fill,       ///< `scalar` everywhere.
  size,       ///< `sizes[0]` everywhere, as i64.
  iota,       ///< Each element's index along `axis()`, as i64.
  map,        ///< (x...) of one shape. `function` of their elements.
  reshape,    ///< (x) in the same row-major order.
  transpose,  ///< (x). Axis i of the result is axis `integers[i]` of x.
  broadcast,  ///< (x) of the same rank, repeated along each axis whose size is 1, at compile time or at run time.
  slice,      ///< (x) from `sizes[i]` in steps of `integers[i]` along each axis i.
  pad,        ///< (x) with `sizes[i]` elements of `scalar` before it along each axis i, and the rest after it.
  window,     ///< (x) with `axis()` split into positions `integers[1]` apart and taps `integers[2]` apart.
  concat,     ///< (x...) along `axis()`.
  reduce,     ///< (x) combined by `function` along `axis()`, whose size becomes 1.
  scan,       ///< (x) combined by `function` along `axis()`, up to and including each element.
  contract,   ///< (a[batch..., rows..., k], b[batch..., k, n]) summed over k into [batch..., rows..., n].
  /// (data, indices...), where the i64 indices have the result's shape. The position along axis i of data is that
  /// along axis `integers[i]` of the result or, where that is `kIndexed`, the element of the next indices.
  /// A negative index counts from the end, and one out of range is an error.
  gather,
  /// (data, updates, indices...): data with each update put, in row-major order, where `gather` would read it.
  /// `function` combines the old element with the update; `select` stands for replacing it.
  scatter,
  check,  ///< (x, condition) of one shape: x, or an error with `message` where the condition is false.
  /// (x): the i64 positions along its last axis of the least (`function` is min) or the greatest (max) elements, in
  /// that order, and as many as the result's last size. Equal elements keep their order, and NaN is the greatest.
  sort,
  call,      ///< (x...) given to `composite`.
  external,  ///< (x...) given to `external` (ir/external.h).

  // The next three are steps of the plan, not of a kernel. They have no value of their own, and hold a `Control`.

  /// (x: i64[n]) gives its elements to the symbols. A negative one is an error with `message`, in which "{0}" shows it.
  bind,
  /// (condition, x...): the first block if the scalar condition holds, else the second.
  branch,
  /// (carried..., x...): the block, up to `sizes[0]` times. Its first `integers[0]` outputs replace its first inputs
  /// each time, and its others are stacked. With `integers[1]`, the first carried value is a condition that ends the
  /// loop when it is false. The first symbol counts the turns.
  loop,
  /// (branch or loop): its result number `integers[0]`. All the results follow their node directly, in order.
  result,
};

/// Marks an axis of a gather or scatter whose position comes from an operand.
constexpr int64_t kIndexed = -1;

/// Operations that are defined by primitives (in ops/composite.h) and stay whole while that is of use.
enum class Composite : uint8_t {
  softmax,     ///< (x) along `axis()`.
  layer_norm,  ///< (x) to zero mean and unit variance along the last axis, with `scalar` added to the variance.
  rms_norm,    ///< (x) to unit root mean square along the last axis, with `scalar` added to the mean square.
  /// (x, gain): x to zero mean and unit variance along the axes `integers`, with `scalar` added to the variance, times
  /// the gain, whose size along those axes is 1.
  standardize,
  /// (q[batch..., m, d], k[batch..., n, d], v[batch..., n, e], extra[batch..., m, n]...): softmax(score) times v.
  /// `body` gives a score from a product of q and k and the extras. With `integers[0]`, a weight of NaN counts as 0.
  attention,
  /// (x[n, c, space...], w[m, c / groups, taps...]). `integers` holds the groups, then the strides, then the
  /// dilations; `sizes` holds the padding before each axis of space, then after.
  conv,
  pack,             ///< (b[batch..., k, n]) as [batch..., panels, k, kPanelWidth], padded with zeros.
  packed_contract,  ///< (a, pack(b)): the `contract` of a and b.
  // The three transforms of Winograd's convolution, which ops/winograd.h describes. `integers[0]` is a tile's side.
  winograd_input,   ///< (x[n, height, width, c]) as [points, n, tiles down, tiles across, c].
  winograd_filter,  ///< (w[m, c, 3, 3]) as [points, c, m].
  winograd_output,  ///< (products[points, n, tiles down, tiles across, m]) as [n, `sizes[0]`, `sizes[1]`, m].
  // ops/quantized.h and ops/strips.h describe the next two. `integers` holds a `StripFormat`.
  quantized_contract,  ///< (x[rows..., k], parts in strips...) as [rows..., `sizes[0]`].
  dequantize,          ///< (codes, factors...).
  /// (constants...): a weight that `body` makes of them at load. Unless `integers[0]` is 0, it is laid out in strips.
  prepare,
};

std::string_view name_of(Op op);
std::string_view name_of(Composite composite);

/// One operation and the value that it gives.
struct Node {
  Op op = Op::input;
  Type type;
  std::vector<NodeId> operands;

  Function function = Function::add;
  Composite composite = Composite::softmax;
  std::vector<int64_t> integers;
  std::vector<Size> sizes;
  Scalar scalar;
  Tensor tensor;
  std::shared_ptr<const Graph> body;
  std::shared_ptr<const Control> control;
  std::shared_ptr<const External> external;
  std::string message;

  /// No pass may change how the node rounds, and a reduction adds in ascending order.
  bool strict = false;
  Origin origin;

  int axis() const { return static_cast<int>(integers[0]); }
  const Shape& shape() const { return type.shape; }
  bool is(Function which) const { return op == Op::map && function == which; }
  bool is(Composite which) const { return op == Op::call && composite == which; }
  /// Whether each element is just an element of the only operand.
  bool is_view() const { return op >= Op::reshape && op <= Op::window && op != Op::pad; }
};

/// The name of the node's function or composite, or else of its primitive.
std::string name_of(const Node& node);

/// A value that the caller gives.
struct Input {
  std::string name;
  NodeId node;
  std::optional<Tensor> default_value;  ///< Used when the caller gives none.
  bool pinned = false;                  ///< The graph's structure rests on the default, so no other value will do.
};

/// A value that the caller gets.
struct Output {
  std::string name;
  NodeId node;
};

/// How two sizes must stand to each other.
enum class Relation : uint8_t { equal, at_most, one_or_equal };

/// A condition on sizes that only a run can settle. It is checked as soon as its symbols have values.
struct Requirement {
  Size left;
  Relation relation = Relation::equal;
  Size right;
  std::string message;  ///< "{0}" and "{1}" stand for the values of the two sides.
  Origin origin;
};

/// Starts the name of each symbol that a node binds, and of no other.
constexpr char kBoundMark = '?';

/// Nodes in an order in which each follows its operands. References to nodes stay valid as more are added.
class Graph {
 public:
  /// Appends `node`, giving it the current origin if it has none, and the current strictness.
  NodeId add(Node node);
  /// Appends an input.
  NodeId add_input(std::string name, Type type, std::optional<Tensor> default_value = std::nullopt);
  void add_output(std::string name, NodeId node) { outputs_.push_back({std::move(name), node}); }
  /// Removes the outputs, and gives them.
  std::vector<Output> take_outputs() { return std::exchange(outputs_, {}); }
  void set_output(size_t position, NodeId node) { outputs_[position].node = node; }
  void set_default(size_t position, Tensor value) { inputs_[position].default_value = std::move(value); }
  /// Records that the graph's structure rests on the default of the input at `position`.
  void pin_input(size_t position) { inputs_[position].pinned = true; }
  /// Throws an `Error` if the requirement cannot hold, and keeps it for run time if it might not.
  void require(Requirement requirement);

  /// A new symbol for a size that depends on data. A node's `Control` must bind it before any other node uses it.
  Size fresh_symbol() { return Size::symbol(kBoundMark + std::to_string(++symbols_)); }
  /// Empties the nodes from `first` on, which keep their numbers, and forgets all but the first `requirements`.
  void retire(NodeId first, size_t requirements);

  const Node& operator[](NodeId id) const { return nodes_[id.index]; }
  /// The node that is operand `position` of `node`.
  const Node& operand(const Node& node, size_t position = 0) const { return (*this)[node.operands[position]]; }
  int32_t size() const { return static_cast<int32_t>(nodes_.size()); }
  const std::vector<Input>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Requirement>& requirements() const { return requirements_; }

  /// What new nodes and requirements are marked with.
  Origin current_origin;
  bool current_strict = false;
  /// The symbols that count the turns of the loops whose bodies are being written.
  Shape current_turns;

  /// What the model asks for as the operands of its products, unless the user says otherwise: "f32" or "bf16".
  std::string precision = "f32";
  /// Likewise the storage type for the matrices of its products.
  std::string quantize;

  /// What the model calls its inner values. They keep no node live, and the passes drop them.
  std::vector<Output> names;
  /// Values that each `rewrite` keeps track of without keeping them live. One that is no longer computed becomes
  /// invalid.
  std::vector<NodeId> followed;

 private:
  std::deque<Node> nodes_;
  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  std::vector<Requirement> requirements_;
  std::set<uint64_t> required_;
  int64_t symbols_ = 0;
};

/// What a bind, a branch or a loop runs, and the sizes that it settles.
struct Control {
  /// Each in turn takes as many of the node's operands as it has inputs, after a branch's condition. They see every
  /// symbol that is bound before the node.
  std::vector<Graph> blocks;
  /// In a branch or a loop, each is the size of an axis of a result or of a carried value, and takes its value there.
  Shape symbols;
};

/// Whether `size` has a symbol that a `Control` binds, and so is not known when a run starts.
bool depends_on_data(const Size& size);

/// Whether the requirement holds.
Truth holds(const Requirement& requirement);
/// The requirement's message with its two sides filled in.
std::string explain(const Requirement& requirement);

/// For each node, the nodes that an output depends on and that read it, in order, once for each reading.
std::vector<std::vector<NodeId>> users_of(const Graph& graph);
/// For each node, whether an output depends on it, or it binds a symbol, or it is a result of a node that is live.
std::vector<bool> live_nodes(const Graph& graph);
/// The results of a branch or a loop.
std::vector<NodeId> results_of(const Graph& graph, NodeId id);

}  // namespace tenon
