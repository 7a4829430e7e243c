// The values that operators need at import. One that data decides becomes a symbol where it is only a size, and a
// question for the run where the graph's structure rests on it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ops/known.h"

namespace tenon::onnx {

/// What a run is asked for: the value of a node, or else of a size.
struct Subject {
  NodeId node;
  Size size;

  bool operator==(const Subject&) const = default;
};

/// Is thrown where an import cannot go on without a run.
struct Unanswered {
  Subject subject;
  std::string reason;
};

/// What runs have said so far. An import goes the same way each time up to its last question, so subjects stay the
/// same.
using Answers = std::vector<std::pair<Subject, Tensor>>;

/// Whether a size that data decides may be negative. If not, that is an error at run time.
enum class Sign : uint8_t { any, nonnegative };

/// Messages call the value that is asked for `what`.
class Knowledge {
 public:
  explicit Knowledge(Graph& graph) : graph_(graph), known_(graph), by_defaults_(graph, Known::Defaults::pin) {}

  /// The evaluator that looks through no input's default.
  Known& known() { return known_; }
  void set_answers(Answers answers) { answers_ = std::move(answers); }

  /// Each element of `x` as a size, where that needs no new symbol.
  std::vector<std::optional<Size>> known_sizes(Value x, std::string_view what);
  /// The elements of `x` as sizes.
  Shape sizes(Value x, Sign sign, std::string_view what);
  /// The elements of `x`, and the value of `size`. These may throw `Unanswered`.
  std::vector<Scalar> scalars(Value x, std::string_view what);
  int64_t value_of(const Size& size, std::string_view what);

 private:
  /// An element of a node.
  using Place = std::pair<NodeId, int64_t>;
  struct Binding {
    Size size;
    NodeId binder;
  };

  Value with_fixed_count(Value x, std::string_view what);
  Place source_of(Value x, int64_t offset) const;
  Tensor ask(const Subject& subject, const std::string& reason) const;

  Graph& graph_;
  Known known_;
  Known by_defaults_;
  Answers answers_;
  std::map<Place, Binding> bound_;
};

}  // namespace tenon::onnx
