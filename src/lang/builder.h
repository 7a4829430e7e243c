// A graph under construction, with where in the program its construction has got to.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lang/object.h"
#include "lang/solver.h"
#include "ops/control.h"

namespace tenon::lang {

/// The tensor that a `param` or `state` is about to get, from which an initialiser takes its type and its numbers.
struct Initialising {
  Type type;
  std::optional<uint64_t> key;  ///< Of the next random draw. Without one, no numbers are drawn.
};

/// A tensor that lasts between runs.
struct State {
  std::string name;
  Value start;
  Value before;  ///< What a run finds.
  Value now;
  std::string_view storage;  ///< The name of its storage type, if it has one.
};

struct Rehearsal;

class Builder {
 public:
  explicit Builder(Solver& solver) : solver(solver) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Makes `place` the origin of the nodes and requirements that follow.
  void locate(Span place);
  Span place() const { return place_; }
  /// Notes that the call at `site` begins, and that the innermost call ends.
  void enter(Span site, std::string_view callee);
  void leave() { trail_ = steps_[trail_].caller; }
  /// How many calls have begun and not ended.
  int depth() const { return trail_ < 0 ? 0 : steps_[trail_].depth; }
  /// Where the innermost of them is.
  Span site() const { return steps_[trail_].site; }
  /// Those calls, innermost first; a long chain loses its middle.
  std::vector<Note> calls() const { return calls_from(trail_); }

  /// Requires two sizes to be equal, and throws a `Diagnostic` if they conflict. `message` is as in `Requirement`.
  void agree(const Size& left, const Size& right, const std::string& message);
  /// `x` with `size` along `axis`, which must agree with the size that it has.
  Value fit(Value x, int64_t axis, const Size& size, const std::string& message);
  /// Requires what the program asserts, which unlike other requirements may relate named sizes.
  void assert_sizes(const Requirement& requirement);
  /// Puts before the solver what operations have required since the last call.
  void solve_requirements();
  /// Passes over those requirements instead, since the operation that made them has failed.
  void forget_requirements() { solved_ = graph.requirements().size(); }
  /// Makes a run fail with `message` unless the scalar bool `condition` holds.
  void assert_value(Value condition, std::string message);
  /// The integer scalar `x` as a size, which is the same each time.
  Size size_from(Value x);

  /// The block of what `write` adds, which a run may skip. What it requires of sizes holds only within.
  tenon::Block record(const std::function<Values()>& write);
  /// Whether that is under way.
  bool is_conditional() const { return is_conditional_; }

  /// A new state that is first `start`, as a run finds it.
  Value add_state(std::string name, Value start);

  /// Notes that `feature`, which is used here, can be checked but not run.
  void defer(const std::string& feature);
  /// The same for anything else that keeps the graph from running, with the whole message.
  void withhold(const std::string& message);
  /// The first use of each such feature.
  std::vector<Diagnostic> deferred() const;
  /// A tensor of `type` whose values do not matter, since the graph will not run.
  Value stand_in(const Type& type);
  /// Whether `x` depends on an input.
  bool varies(Value x);

  /// Sets a hint on the operation that gave `x`.
  void hint_result(Value x, bool Hints::* hint);
  /// Writes the text of the origins so far, which whatever copies them needs.
  void spell_out_origins();
  /// The requirements so far, with their origins spelt out.
  std::vector<Requirement> located_requirements() const;
  /// Spells out the origins of the nodes so far.
  void spell_out_origins() const;
  /// The graph, with its outputs and with its origins spelt out.
  Graph finish() &&;

  Graph graph;
  Solver& solver;
  std::vector<Output> outputs;
  std::vector<State> states;
  Hints hints;  ///< For the nodes at the places that follow.
  std::optional<Initialising> initialising;
  Rehearsal* rehearsal = nullptr;  ///< If the expansion is for training.
  std::string_view assigned;       ///< The name that the statement at hand assigns.

 private:
  struct Step {
    Span site;
    std::string_view callee;
    int32_t caller;
    int32_t depth;
  };
  /// An origin whose text is written only once the graph is known to be wanted.
  struct Draft {
    std::shared_ptr<Source> source;
    Span place;
    int32_t trail;
  };
  struct Binding {
    Size size;
    NodeId binder;
  };

  std::vector<Note> calls_from(int32_t trail) const;
  void spell_out(const Draft& draft) const;
  void solve(const Requirement& requirement);

  Span place_;
  std::vector<Step> steps_;
  int32_t trail_ = -1;  ///< The innermost of `steps_`.
  std::vector<Draft> drafts_;
  size_t spelt_ = 0;                                ///< Of the drafts, those whose text is final.
  size_t solved_ = 0;                               ///< Requirements that the solver has seen.
  std::set<std::pair<uint64_t, uint64_t>> agreed_;  ///< So that no requirement is repeated with its sides swapped.
  std::map<NodeId, Binding> bound_;
  bool is_conditional_ = false;
  std::map<std::string, Diagnostic> deferred_;
  std::set<std::string> state_names_;
  std::vector<bool> varies_;
};

}  // namespace tenon::lang
