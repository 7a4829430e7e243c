// Running a program at compile time: functions are inlined, compile-time values are computed, and tensor operations
// become nodes of a graph. An error makes its expression poison, and expansion goes on.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include <set>
#include "lang/builtin.h"
#include "lang/parameters.h"
#include "lang/program.h"
#include "lang/rehearsal.h"
#include "lang/scoped.h"

namespace tenon::lang {

/// What an expansion takes from outside the program.
struct Setup {
  std::map<const Declaration*, std::string_view> overrides;  ///< New values of constants, as the user typed them.
  std::optional<uint64_t> seed;                              ///< Without one, random initialisers draw nothing.
  std::map<std::string, StoredTensor> weights;               ///< Parameters that need no initialiser.
  std::set<std::string> right_operands;  ///< Parameters that, if quantised, have their blocks along the first axis.
};

/// Builds one graph from a program that `resolve` has seen. What that has reported is poison here.
class Expander {
 public:
  Expander(const Program& program, const Setup& setup, Solver& solver, Diagnostics& diagnostics)
      : builder(solver), program_(program), setup_(setup), diagnostics_(diagnostics) {}

  /// Expands a graph of the entry file, whose names then stay in scope for `evaluate`.
  void expand_graph(const Declaration& graph);
  /// Expands the statements at the top of `module`, likewise, and gives the value of the last.
  Object expand_top(const Module& module);
  /// The value of a constant.
  Object constant(Symbol symbol);
  /// The value of an expression in the scope at hand.
  Object evaluate(ExpressionId root);
  /// Whether the scope at hand has that name.
  bool has_local(std::string_view name) const { return frame_->locals.contains(name); }
  /// Runs `work`. If that throws an `Error`, which is put at `place`, or a `Diagnostic`, reports it and gives poison.
  Object guard(Span place, const std::function<Object()>& work);

  /// Calls a function from the scope at hand, with `step` added to the path that names its states.
  Object call_under(std::string step, Symbol function, std::vector<Argument> arguments, Span site);
  /// The default of a function's parameter, which must not rest on the others.
  Object default_of(Symbol function, std::string_view parameter);
  /// Gives the name of an array of the training data its value in the scope at hand.
  void add_data(std::string_view name, Value array) { define(name, array); }

  Builder builder;
  std::vector<Parameter> parameters;
  bool reads_data = false;     ///< A name that is unknown is an array of the training data.
  std::vector<DataName> data;  ///< Those names.

 private:
  /// The scope of one call.
  struct Frame {
    const Module* module = nullptr;
    const Declaration* declaration = nullptr;
    std::unordered_map<std::string_view, Object> locals;
    std::map<std::string_view, size_t> states;  ///< Positions in the builder's.
    std::vector<std::string_view> order;        ///< The names of `locals`, oldest first.
    std::vector<std::pair<std::string_view, Object>>
        replaced;                  ///< What names stood for before they were defined again.
    std::optional<Shape> leading;  ///< What the first `..` stood for.
    Shape open_sizes;              ///< What each `?` among the results of an extern function stood for.
    bool in_named_type = false;    ///< The module's constants hide the locals, which are another module's.
  };
  /// Gives the size for a `?` along an axis.
  using OpenSize = std::function<Size(int axis)>;

  const Expression& syntax(ExpressionId id) const { return frame_->module->syntax[id]; }

  // Expressions, in expand_expressions.cpp.
  void spend(Span place, int64_t steps);
  Object apply(const Expression& expression, std::span<Object> parts);
  Object look_up(const Expression& name);
  Object global(Symbol symbol);
  Object apply_operator(std::string_view symbol, const Expression& expression, std::span<Object> parts);

  // `if`, in expand_branches.cpp.
  struct Side;
  Object branch(const Expression& expression, const Object& condition);
  Object branch_at_run_time(const Expression& expression, const Object& condition);
  Side record_branch(const Expression& expression, BlockId id, std::span<const Requirement> given);
  Object run_branch(BlockId id);

  // Calls, in expand_calls.cpp.
  std::optional<Callable> callee_of(const Expression& call);
  Object invoke(const Callable& callable, std::vector<Argument> arguments, Span site);
  Object call_builtin(const Builtin& builtin, std::span<Argument> arguments, Span site);
  Object call_function(Symbol function, std::span<const Argument> arguments, Span site);
  Object enter_function(const Declaration& declaration, std::span<const Argument> arguments, Span site);
  bool bind_parameters(const Declaration& function, std::span<const Argument> arguments, Span site);
  Object function_result(const Declaration& function);
  Object external_result(const Declaration& function);
  std::vector<Object> graph_results(const Declaration& graph);
  Object repeat(std::span<const Argument> arguments, Span site);
  void add_inputs(const Declaration& graph);

  /// In expand_external.cpp: the results of the call at hand, given stand-ins of their declared types.
  Object call_external(const Declaration& function, const Object& declared);

  // Statements, in expand_statements.cpp.
  void define(std::string_view name, Object value);
  Object run_statements(const Block& block);
  Object run(const Statement& statement);
  void assign(const Statement& statement);
  /// The value of an assignment, with its hints on the nodes that compute it.
  Object evaluate_hinted(const Statement& statement);
  Object initialise(const Statement& statement);
  Value parameter_value(const Statement& statement, const Type& type, const std::string& name);
  Value initial_value(const Statement& statement, const Type& type, const std::string& name);
  Value declare_state(const Statement& statement, const Type& type, const std::string& name, std::string_view storage);
  void write_state(const Statement& statement);
  void set_state(std::string_view name, Value value);
  void check_assertion(const Statement& statement);
  /// "n is 3" for the names in an expression.
  std::vector<std::string> values_in(ExpressionId root);

  // Types, in expand_types.cpp.
  Object within_type(ExpressionId id, const std::function<Object(const Expression&)>& work);
  bool is_free(const Expression& size) const;
  void bind_sizes(ExpressionId type, const Object& value);
  void bind_symbols(ExpressionId type);
  /// `value` as the type has it. Throws a `Diagnostic` at `place` that opens with `subject` if it has another.
  Object conform(ExpressionId type, const Object& value, const std::string& subject, Span place);
  Object conform_tensor(const Expression& type, const Object& value, const std::string& refusal, Span place);
  /// A stand-in of the type, or poison.
  /// The name of a storage type goes to `storage`. The value is of f32, as such a type is computed with.
  Object instantiate(ExpressionId type, const OpenSize& open_size, std::string_view* storage = nullptr);
  std::optional<Element> element_of(const Expression& type);
  std::optional<Size> size_of(ExpressionId id);

  const Program& program_;
  const Setup& setup_;
  Diagnostics& diagnostics_;
  Frame outermost_;
  Frame* frame_ = &outermost_;
  std::vector<std::string> path_;  ///< The assignments and repetitions that lead here.
  std::unordered_map<std::string, size_t> parameter_positions_;
  std::unordered_map<const Declaration*, Object> constants_;
  std::vector<const Declaration*> evaluated_;  ///< The keys of `constants_`, oldest first.
  int64_t steps_ = 0;
  int nesting_ = 0;  ///< Of `evaluate`, which bounds the use of the stack.
};

/// Adds a step to the path that names parameters, until the end of the scope.
class PathStep {
 public:
  PathStep(std::vector<std::string>& path, std::string step) : path_(path) { path.push_back(std::move(step)); }
  PathStep(const PathStep&) = delete;
  PathStep& operator=(const PathStep&) = delete;
  ~PathStep() { path_.pop_back(); }

 private:
  std::vector<std::string>& path_;
};

}  // namespace tenon::lang
