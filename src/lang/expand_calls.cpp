// Calls of built-ins, functions and graphs.
#include <algorithm>

#include "lang/expander.h"
#include "lang/limits.h"
#include "lang/uses.h"
#include "ops/schemes.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

/// The storage type that a call of a built-in gives as its `dtype`, if any.
std::string_view storage_asked(const Builtin& builtin, std::span<const Argument> arguments) {
  for (const Argument& argument : arguments) {
    const Element* element = argument.value.get<Element>();
    if (element != nullptr && builtin.signature.slots[argument.slot].name == "dtype") return element->storage;
  }
  return {};
}

/// `x` with the values that the type named `storage` can hold, if that is a storage type.
Value in_storage(Value x, std::string_view storage) {
  const Scheme* scheme = scheme_named(storage);
  if (scheme == nullptr) return x;
  if (x.rank() > 0 && !x.size(-1).constant())
    fail("{} needs a last axis whose size is known at compile time, but got {}", storage, to_string(x.type()));
  return stored_as(x, *scheme);
}

/// An argument whose text is longer is called by its role in messages.
constexpr size_t kLongestQuoted = 32;
constexpr size_t kMaxDescribed = 6;
/// A call takes about as long as this many other steps.
constexpr int kCallSteps = 8;

bool has_poison(std::span<const Argument> arguments) {
  return std::ranges::any_of(arguments, [](const Argument& argument) { return argument.value.is<Poison>(); });
}

/// Underlines the tensors among `arguments` and says what each is.
void describe_arguments(Diagnostic& diagnostic, const Signature& signature, std::span<const Argument> arguments) {
  const bool is_infix = arguments.size() == 2 && arguments[0].label.span.end <= diagnostic.span.begin &&
                        !diagnostic.span.text().starts_with('[');
  std::vector<std::string> facts;
  for (const Argument& argument : arguments) {
    const List* list = argument.value.get<List>();
    const bool holds_tensors = list != nullptr && !list->items().empty() && list->items()[0].is<Value>();
    if ((!argument.value.is<Value>() && !holds_tensors) || facts.size() == kMaxDescribed) continue;
    diagnostic.marks.push_back(argument.label.span);
    std::string name(argument.label.name.empty() ? argument.label.span.text() : argument.label.name);
    if (name.size() > kLongestQuoted || name.find('\n') != std::string::npos) {
      name = is_infix ? (argument.slot == 0 ? "the left side" : "the right side")
                      : fmt::format("the argument '{}'", signature.slots[argument.slot].name);
    }
    const std::string fact = name + " is " + show(argument.value);
    if (std::ranges::count(facts, fact) == 0) facts.push_back(fact);
  }
  if (!facts.empty()) diagnostic.details.insert(diagnostic.details.begin(), enumerate(facts));
}

/// Keeps a call on the builder's trail until the end of the scope.
class Entered {
 public:
  Entered(Builder& builder, Span site, std::string_view callee) : builder_(builder) { builder.enter(site, callee); }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { builder_.leave(); }

 private:
  Builder& builder_;
};

Object one_or_list(std::vector<Object> values) {
  if (std::ranges::any_of(values, &Object::is<Poison>)) return Poison();
  return values.size() == 1 ? values[0] : List(std::move(values));
}

}  // namespace

/// A value may share a function's name, and hides the function only by being one.
std::optional<Callable> Expander::callee_of(const Expression& call) {
  const Expression& callee = syntax(call.parts[0]);
  const Module& module = *frame_->module;
  const bool is_member = callee.kind == Expression::Kind::member;
  const auto local = is_member ? frame_->locals.end() : frame_->locals.find(callee.text);
  const bool is_local = local != frame_->locals.end();
  if (const auto named = is_local && local->second.is<Callable>() ? std::nullopt : find_callable(module, callee)) {
    if (is_local && frame_->declaration != nullptr) {
      check_effects(*frame_->declaration, {callee.span, named->signature().name, named->signature().effects});
    }
    return named;
  }
  const Symbol symbol = is_member ? find_member(module, callee) : Symbol{&module, module.find(callee.text)};
  if (symbol.declaration != nullptr && symbol.declaration->broken) return std::nullopt;
  const Object value = is_local ? look_up(callee) : global(symbol);
  if (value.is<Poison>()) return std::nullopt;
  if (value.is<Callable>()) return *value.get<Callable>();
  throw error_at(callee.span, "'{}' is not a function", callee.text).detail("it is " + describe(value));
}

Object Expander::invoke(const Callable& callable, std::vector<Argument> arguments, Span site) {
  std::vector<Label> labels;
  for (const Argument& argument : arguments) labels.push_back(argument.label);
  const std::vector<int> slots = match_arguments(callable.signature(), labels, site);
  for (size_t at = 0; at < slots.size(); ++at) arguments[at].slot = slots[at];
  if (callable.builtin != nullptr && callable.builtin->define != nullptr) {
    return call_builtin(*callable.builtin, arguments, site);
  }
  if (has_poison(arguments) || program_.recursive.contains(callable.symbol.declaration)) return Poison();
  return callable.builtin != nullptr ? repeat(arguments, site) : call_function(callable.symbol, arguments, site);
}

Object Expander::call_builtin(const Builtin& builtin, std::span<Argument> arguments, Span site) {
  builder.locate(site);
  if (builtin.data_type != nullptr && arguments[0].slot == 0 && arguments[0].value.is<Value>()) {
    const Poison* second = arguments[1].value.get<Poison>();
    if (second != nullptr && !second->data.empty()) {
      std::optional<Type>& type = std::ranges::find(data, second->data, &DataName::name)->type;
      if (!type) type = builtin.data_type(Call(builder, builtin.signature, arguments));
      arguments[1].value = builder.stand_in(*type);
    }
  }
  if (has_poison(arguments)) return Poison();
  Diagnostic diagnostic{site};
  try {
    Object result = builtin.define(Call(builder, builtin.signature, arguments));
    if (result.is<Value>()) result = in_storage(*result.get<Value>(), storage_asked(builtin, arguments));
    builder.solve_requirements();
    spend(site, result.is<List>() ? std::ssize(result.get<List>()->items()) : 0);
    return result;
  } catch (const Error& error) {
    diagnostic.message = error.what();
  } catch (Diagnostic& thrown) {
    diagnostic = std::move(thrown);
  }
  builder.forget_requirements();
  if (diagnostic.span.begin == site.begin) describe_arguments(diagnostic, builtin.signature, arguments);
  throw diagnostic;
}

Object Expander::call_function(Symbol function, std::span<const Argument> arguments, Span site) {
  const Declaration& declaration = *function.declaration;
  Frame frame{function.module, &declaration};
  const Scoped scope(frame_, &frame);
  Object result = enter_function(declaration, arguments, site);
  if (declaration.kind != Declaration::Kind::external || result.is<Poison>()) return result;
  builder.locate(site);
  return guard(site, [&] { return call_external(declaration, result); });
}

Object Expander::enter_function(const Declaration& declaration, std::span<const Argument> arguments, Span site) {
  const Entered entered(builder, site, declaration.name.text);
  spend(declaration.name.span, kCallSteps);
  if (!bind_parameters(declaration, arguments, site)) return Poison();
  return guard(declaration.name.span, [&] {
    if (declaration.kind == Declaration::Kind::graph) return one_or_list(graph_results(declaration));
    return declaration.body.valid() ? function_result(declaration) : external_result(declaration);
  });
}

Object Expander::call_under(std::string step, Symbol function, std::vector<Argument> arguments, Span site) {
  const PathStep named(path_, std::move(step));
  return invoke(Callable{function}, std::move(arguments), site);
}

Object Expander::default_of(Symbol function, std::string_view parameter) {
  Frame frame{function.module, function.declaration};
  const Scoped scope(frame_, &frame);
  const auto is_it = [&](const Variable& variable) { return variable.name.text == parameter; };
  return evaluate(std::ranges::find_if(function.declaration->parameters, is_it)->fallback);
}

/// Size names take their values first, so that defaults and formulas of sizes may use any of them.
bool Expander::bind_parameters(const Declaration& function, std::span<const Argument> arguments, Span site) {
  const std::vector<Variable>& variables = function.parameters;
  std::vector<const Argument*> given(variables.size());
  for (const Argument& argument : arguments) given[argument.slot] = &argument;
  for (size_t at = 0; at < variables.size(); ++at)
    define(variables[at].name.text, given[at] ? given[at]->value : None());
  for (const Argument& argument : arguments) bind_sizes(variables[argument.slot].type, argument.value);
  for (size_t at = 0; at < variables.size(); ++at) {
    const auto& [name, type, fallback] = variables[at];
    Object value = given[at] != nullptr ? given[at]->value : evaluate(fallback);
    const bool is_optional = fallback.valid() && fold_name(syntax(fallback).text) == "none";
    if (type.valid() && !(value.is<None>() && is_optional)) {
      const std::string subject = fmt::format("the argument '{}' of {}", name.text, function.name.text);
      value = conform(type, value, subject, given[at] != nullptr ? given[at]->label.span : site);
    }
    define(name.text, std::move(value));
  }
  return std::ranges::none_of(
      variables, [&](const Variable& variable) { return frame_->locals[variable.name.text].is<Poison>(); });
}

Object Expander::function_result(const Declaration& function) {
  const Block& body = frame_->module->syntax[function.body];
  Object value = run_statements(body);
  if (!function.type.valid() || value.is<Poison>()) return value;
  if (value.is<None>()) fail("{} declares a result, but returns none", function.name.text);
  return conform(function.type, value, "the result of " + function.name.text,
                 syntax(body.statements.back().value).span);
}

Object Expander::external_result(const Declaration& function) {
  const Expression& whole = syntax(function.type);
  std::vector<Object> results;
  for (const ExpressionId type : whole.kind == Expression::Kind::list ? whole.parts : std::vector{function.type}) {
    results.push_back(
        instantiate(type, [&](int /*axis*/) { return frame_->open_sizes.emplace_back(builder.graph.fresh_symbol()); }));
  }
  return one_or_list(std::move(results));
}

std::vector<Object> Expander::graph_results(const Declaration& graph) {
  const Block& body = frame_->module->syntax[graph.body];
  const Object last = run_statements(body);
  const size_t count = graph.outputs.size();
  std::vector<Object> results(count);
  const bool returns = !body.statements.empty() && body.statements.back().kind == Statement::Kind::result;
  if (returns && count > 1 && last.is<List>()) results = last.get<List>()->items();
  if (returns && count == 1) results = {last};
  if (returns && !last.is<Poison>() && (results.size() != count || (count > 1 && !last.is<List>()))) {
    throw error_at(body.statements.back().focus, "{} has {}, but returns {}", graph.name.text, counted(count, "output"),
                   describe(last));
  }
  std::unordered_map<std::string_view, Span> places;
  for (const Statement& statement : body.statements) {
    for (const Name& target : statement.targets) places.emplace(target.text, target.span);
  }
  for (size_t at = 0; at < count; ++at) {
    const Variable& output = graph.outputs[at];
    const std::string& name = output.name.text;
    if (!returns && places.contains(name)) results[at] = frame_->locals[name];
    const Span place = returns ? body.statements.back().focus : places.contains(name) ? places[name] : output.name.span;
    results[at] = guard(place, [&]() -> Object {
      const std::string subject = fmt::format("the output '{}'", name);
      // Resolving takes the name for assigned if it is that of a size.
      if (!returns && !places.contains(name) && diagnostics_.empty()) fail("{} is never assigned", subject);
      const Object value = output.type.valid() ? conform(output.type, results[at], subject, place) : results[at];
      if (value.is<Poison>()) return Poison();
      if (!natural_dtype(value)) fail("{} must be a tensor, but is {}", subject, describe(value));
      builder.locate(place);
      return to_tensor(builder.graph, value, *natural_dtype(value));
    });
    define(name, results[at]);
  }
  return results;
}

Object Expander::repeat(std::span<const Argument> arguments, Span site) {
  const Call call(builder, find_builtin("repeat")->signature, arguments);
  const int64_t count = call.integer("n");
  if (count < 0) throw call.mismatch("n", "a count that is not negative");
  if (!call["f"].is<Callable>()) throw call.mismatch("f", "a function");
  const Callable function = *call["f"].get<Callable>();
  constexpr int kCarried = 2;
  std::vector<Argument> passed;
  for (const Argument& argument : arguments) {
    if (argument.slot == kCarried) passed.insert(passed.begin(), {argument.value, {"", argument.label.span}});
    if (argument.slot > kCarried) passed.push_back(argument);
  }
  const auto is_index = [](const Slot& slot) { return slot.name == "index"; };
  const bool counts = function.builtin == nullptr && std::ranges::any_of(function.signature().slots, is_index);
  if (counts) {
    // The other arguments fill the parameters around `index`, wherever that stands.
    auto slot = function.signature().slots.begin();
    for (Argument& argument : passed) {
      if (slot != function.signature().slots.end() && is_index(*slot)) ++slot;
      if (slot != function.signature().slots.end() && argument.label.name.empty()) argument.label.name = slot++->name;
    }
    passed.push_back({Size(0), {"index", site}});
  }
  // Paid in advance, so that a count which is far too large is refused at once.
  spend(site, std::min(count, kMaxSteps) * kCallSteps);
  for (int64_t index = 0; index < count && !passed[0].value.is<Poison>(); ++index) {
    spend(site, 0);
    if (counts) passed.back().value = Size(index);
    const PathStep step(path_, std::to_string(index));
    passed[0].value = invoke(function, passed, site);
  }
  return passed[0].value;
}

void Expander::add_inputs(const Declaration& graph) {
  for (const Variable& variable : graph.parameters) define(variable.name.text, Poison());
  for (const Variable& variable : graph.parameters) bind_symbols(variable.type);
  for (const Variable& variable : graph.parameters) {
    const Name& name = variable.name;
    define(
        name.text, guard(name.span, [&]() -> Object {
          if (variable.fallback.valid()) fail("the input '{}' cannot have a default; use a 'const'", name.text);
          if (!variable.type.valid()) fail("the input '{}' needs a type, such as f32[Batch, 64]", name.text);
          std::string_view storage;
          const Object model =
              instantiate(variable.type, [&](int axis) { return builder.solver.unknown(name.text, axis); }, &storage);
          if (model.is<Poison>() && diagnostics_.empty())
            fail("the type of '{}' can mention only the inputs before it; a size needs a name of its own", name.text);
          if (model.is<Poison>()) return Poison();
          builder.locate(name.span);
          return in_storage(input(builder.graph, name.text, model.get<Value>()->type()), storage);
        }));
  }
}

void Expander::expand_graph(const Declaration& graph) {
  outermost_ = {&program_.entry(), &graph};
  add_inputs(graph);
  guard(graph.name.span, [&] {
    const std::vector<Object> results = graph_results(graph);
    for (size_t at = 0; at < results.size(); ++at) {
      expect(results[at].is<Value>() || !diagnostics_.empty(), "poison comes from an error");
      if (results[at].is<Value>())
        builder.outputs.push_back({graph.outputs[at].name.text, results[at].get<Value>()->id});
    }
    return None();
  });
}

Object Expander::expand_top(const Module& module) {
  outermost_ = {&module};
  return run_statements(module.syntax.top);
}

}  // namespace tenon::lang
