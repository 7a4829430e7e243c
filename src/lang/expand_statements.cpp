// Statements.
#include <algorithm>

#include "ir/subgraph.h"
#include "lang/expander.h"
#include "lang/states.h"
#include "lang/stored_weights.h"
#include "ops/elementwise.h"
#include "ops/hints.h"
#include "ops/movement.h"
#include "ops/schemes.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tenon::lang {

/// A value inside more assignments than this gets no name, so that names take memory in proportion to the graph.
constexpr size_t kLongestNamedPath = 16;

void Expander::define(std::string_view name, Object value) {
  const auto [entry, is_new] = frame_->locals.try_emplace(name);
  if (is_new) frame_->order.push_back(name);
  if (!is_new && builder.is_conditional()) frame_->replaced.emplace_back(name, entry->second);
  entry->second = std::move(value);
}

/// The value is that of the last statement.
Object Expander::run_statements(const Block& block) {
  const bool is_top = &block == &frame_->module->syntax.top;
  const Declaration* owner = frame_->declaration;
  const bool is_graph =
      owner != nullptr && owner->kind == Declaration::Kind::graph && &block == &frame_->module->syntax[owner->body];
  const bool has_value = is_top ? program_.interactive : !is_graph;
  Object value = None();
  for (const Statement& statement : block.statements) {
    value = guard(statement.focus, [&] {
      Object result = run(statement);
      const bool is_used = (has_value && &statement == &block.statements.back()) || block.broken;
      if (statement.kind != Statement::Kind::expression || is_used || result.is<None>() || result.is<Poison>()) {
        return result;
      }
      throw error_at(syntax(statement.value).span, "this value is not used").detail("give it a name with '='");
    });
  }
  const bool ends_well = block.statements.empty() || !block.statements.back().broken;
  return (block.broken && value.is<None>()) || !ends_well ? Poison() : value;
}

Object Expander::run(const Statement& statement) {
  switch (statement.kind) {
    case Statement::Kind::assignment: assign(statement); break;
    case Statement::Kind::write: write_state(statement); break;
    case Statement::Kind::assertion: check_assertion(statement); break;
    case Statement::Kind::param:
    case Statement::Kind::state:
      define(statement.targets[0].text, guard(statement.targets[0].span, [&] { return initialise(statement); }));
      break;
    case Statement::Kind::result:
    case Statement::Kind::expression: return evaluate(statement.value);
  }
  return None();
}

Object Expander::evaluate_hinted(const Statement& statement) {
  Hints hints = builder.hints;
  std::vector<bool Hints::*> on_result;
  for (auto hint = statement.hints.begin(); hint != statement.hints.end(); ++hint) {
    hints.no_grad |= hint->text == "no_grad";
    hints.recompute |= hint->text == "recompute";
    if (hint->text == "preserve") on_result.push_back(&Hints::preserve);
    if (hint->text == "in_place") on_result.push_back(&Hints::in_place);
    if (hint->text == "hint") hints.notes.push_back((++hint)->text);
  }
  const Scoped hinted(builder.hints, hints);
  const Object result = evaluate(statement.value);
  const auto finish = [&](const Object& item) -> Object {
    const Value* x = item.get<Value>();
    if (x == nullptr) return item;
    for (const auto hint : on_result) builder.hint_result(*x, hint);
    builder.locate(syntax(statement.value).span);
    // Gradients must see where the statement ends, even if it only gives an older value a new name.
    return (hints.no_grad || hints.recompute) && is_float(x->dtype()) ? marked(*x) : *x;
  };
  if (!result.is<List>()) return finish(result);
  std::vector<Object> items;
  for (const Object& item : result.get<List>()->items()) items.push_back(finish(item));
  return List(std::move(items));
}

void Expander::assign(const Statement& statement) {
  const std::vector<Name>& targets = statement.targets;
  const Span place = syntax(statement.value).span;
  const Object value = guard(place, [&]() -> Object {
    if (statement.broken) return Poison();
    const PathStep step(path_, targets[0].text);
    const Scoped<std::string_view> naming(builder.assigned,
                                          frame_->declaration == nullptr ? targets[0].text : std::string_view());
    Object result = statement.hints.empty() ? evaluate(statement.value) : evaluate_hinted(statement);
    if (statement.type.valid()) return conform(statement.type, result, targets[0].text, place);
    if (targets.size() == 1 || result.is<Poison>()) return result;
    const List* list = result.get<List>();
    if (list != nullptr && list->items().size() == targets.size()) return result;
    fail("there are {} names, but this gives {}", targets.size(),
         list != nullptr ? counted(list->items().size(), "value") : "one value, " + describe(result));
  });
  for (size_t at = 0; at < targets.size(); ++at) {
    if (statement.broken && has_local(targets[at].text)) continue;
    define(targets[at].text, targets.size() == 1 || value.is<Poison>() ? value : value.get<List>()->items()[at]);
    const Value* tensor = frame_->locals.at(targets[at].text).get<Value>();
    if (tensor != nullptr && path_.size() <= kLongestNamedPath)
      builder.graph.names.push_back({join(path_, ".") + (path_.empty() ? "" : ".") + targets[at].text, tensor->id});
  }
}

Object Expander::initialise(const Statement& statement) {
  const Name& target = statement.targets[0];
  const bool is_param = statement.kind == Statement::Kind::param;
  std::string_view storage;
  const Object model = instantiate(statement.type, nullptr, &storage);
  if (model.is<Poison>()) return Poison();
  const Type type = model.get<Value>()->type();
  const PathStep step(path_, target.text);
  const std::string name = join(path_, ".");
  if (!is_param) return declare_state(statement, type, name, storage);
  const std::optional<Extents> extents = static_extents(type.shape);
  if (!extents) {
    throw error_at(syntax(statement.type).span, "a parameter's sizes must be known at compile time, but this is {}",
                   to_string(type));
  }
  byte_count(type.dtype, *extents);
  const auto [first, is_new] = parameter_positions_.emplace(name, parameters.size());
  if (!is_new && !program_.interactive) {
    throw error_at(target.span, "two parameters are named '{}'", name)
        .detail("assign each call to a name of its own, or pass the parameter as an argument to share it")
        .note(parameters[first->second].place, "the first comes from here");
  }
  parameters.push_back(
      {name, type.dtype, *extents, statement.frozen, builder.depth() > 0 ? builder.site() : target.span});
  const size_t position = parameters.size() - 1;
  builder.locate(target.span);
  Value value = parameter_value(statement, type, name);
  if (const Scheme* scheme = scheme_named(storage)) {
    if (builder.rehearsal != nullptr && !statement.frozen)
      fail("a parameter that is stored as {} cannot be trained, so it must be 'frozen'", storage);
    builder.locate(target.span);
    value = setup_.right_operands.contains(name) ? transpose(stored_as(transpose(value), *scheme))
                                                 : stored_as(value, *scheme);
  }
  parameters[position].node = value.id;
  builder.graph.names.push_back({name, value.id});
  if (builder.rehearsal != nullptr) builder.rehearsal->parameter_nodes.insert(value.id);
  return value;
}

Value Expander::parameter_value(const Statement& statement, const Type& type, const std::string& name) {
  Rehearsal* rehearsal = builder.rehearsal;
  if (rehearsal != nullptr && rehearsal->parameters.contains(name))
    return cast(rehearsal->parameters.at(name), type.dtype);
  const auto loaded = setup_.weights.find(name);
  const Value value = loaded == setup_.weights.end() ? initial_value(statement, type, name)
                                                     : stored_value(builder.graph, loaded->second, type.dtype);
  if (rehearsal != nullptr) rehearsal->starts[name] = fixed_subgraph(builder.graph, value.id, "an initialiser");
  return value;
}

Value Expander::initial_value(const Statement& statement, const Type& type, const std::string& name) {
  std::optional<uint64_t> key;
  if (setup_.seed) key = hash_combine(hash_bytes(name), *setup_.seed);
  const Scoped<std::optional<Initialising>> scope(builder.initialising, Initialising{type, key});
  const Span place = syntax(statement.value).span;
  // The declared type stands even if the initialiser is wrong.
  const Object value = guard(place, [&]() -> Object {
    Object given = evaluate(statement.value);
    if (given.is<Callable>()) given = invoke(*given.get<Callable>(), {}, place);
    if (given.is<Poison>()) return given;
    const std::string refusal =
        fmt::format("{} is {}, but its initialiser is {}", name, to_string(type), describe(given));
    const std::optional<DType> dtype = natural_dtype(given);
    if (!dtype || (is_float(*dtype) && !is_float(part_type(type.dtype)))) throw Error(refusal);
    if (is_complex(*dtype) && !is_complex(type.dtype)) throw Error(refusal);
    builder.locate(place);
    const Value start = to_tensor(builder.graph, given, type.dtype);
    if (start.rank() > type.rank()) throw Error(refusal);
    for (int axis = -start.rank(); axis < 0; ++axis) {
      if (start.size(axis) != 1) builder.agree(start.size(axis), type.shape.end()[axis], refusal);
    }
    if (statement.kind == Statement::Kind::param && builder.varies(start)) {
      fail("a parameter's initialiser cannot depend on an input");
    }
    return broadcast_to(start, type.shape);
  });
  return value.is<Value>() ? *value.get<Value>() : builder.stand_in(type);
}

Value Expander::declare_state(const Statement& statement, const Type& type, const std::string& name,
                              std::string_view storage) {
  if (!storage.empty() && type.rank() == 0)
    throw error_at(syntax(statement.type).span, "a state of {} needs an axis, along which it is packed", storage);
  const Value start = initial_value(statement, type, name);
  builder.locate(statement.focus);
  if (builder.varies(start) || builder.is_conditional()) {
    builder.defer(builder.is_conditional() ? "a state that is declared in a branch which a run chooses"
                                           : "a state whose sizes or first value depend on an input");
    return start;
  }
  byte_count(type.dtype, tenon::evaluate(type.shape, {}));
  frame_->states[statement.targets[0].text] = builder.states.size();
  const Value before = builder.add_state(name, start);
  builder.states.back().storage = storage;
  return before;
}

void Expander::write_state(const Statement& statement) {
  const Name& target = statement.targets[0];
  const Object value = evaluate(statement.value);
  const auto found = frame_->locals.find(target.text);
  if (found == frame_->locals.end() || !found->second.is<Value>() || value.is<Poison>()) return;
  const Type type = found->second.get<Value>()->type();
  const Span place = syntax(statement.value).span;
  const std::string refusal =
      fmt::format("{} is {}, so it cannot hold {}", target.text, to_string(type), describe(value));
  const std::optional<DType> dtype = natural_dtype(value);
  const bool fits =
      dtype && (value.is<Value>() ? dtype == type.dtype : is_float(part_type(type.dtype)) || !is_float(*dtype));
  builder.locate(place);
  if (!fits) throw Diagnostic{place, refusal};
  Value written = to_tensor(builder.graph, value, type.dtype);
  if (written.rank() != type.rank()) throw Diagnostic{place, refusal};
  for (int axis = 0; axis < type.rank(); ++axis) written = builder.fit(written, axis, type.shape[axis], refusal);
  if (const auto number = frame_->states.find(target.text); number != frame_->states.end()) {
    const State& state = builder.states[number->second];
    if (!state.storage.empty()) written = as_kept(written, state.now, state.storage);
  }
  set_state(target.text, written);
}

void Expander::set_state(std::string_view name, Value value) {
  define(name, value);
  if (const auto state = frame_->states.find(name); state != frame_->states.end())
    builder.states[state->second].now = value;
}

void Expander::check_assertion(const Statement& statement) {
  const Object condition = evaluate(statement.value);
  const Object text = statement.message.valid() ? evaluate(statement.message) : std::string_view();
  if (condition.is<Poison>() || text.is<Poison>()) return;
  if (!text.is<std::string_view>()) {
    throw error_at(syntax(statement.message).span, "an assertion's message is a string, but this is {}",
                   describe(text));
  }
  const std::string_view reason = *text.get<std::string_view>();
  const std::string because = reason.empty() ? "" : fmt::format(": {}", reason);
  const Span place = syntax(statement.value).span;
  builder.locate(place);
  if (const bool* truth = condition.get<bool>()) {
    if (*truth) return;
    if (builder.is_conditional())
      return builder.assert_value(to_tensor(builder.graph, condition, DType::boolean), "assertion failed" + because);
    throw error_at(place, "assertion failed{}", because).detail(enumerate(values_in(statement.value)));
  }
  const Condition* sizes = condition.get<Condition>();
  if (sizes != nullptr && !sizes->parts.empty()) {
    for (Requirement part : sizes->parts) {
      part.message = fmt::format("assertion failed ({}){}", part.message, because);
      builder.assert_sizes(part);
    }
    return;
  }
  const Value* tensor = condition.get<Value>();
  if (sizes == nullptr && (tensor == nullptr || tensor->type() != Type{DType::boolean})) {
    throw error_at(place, "'assert' needs a bool or a bool[], but got {}", describe(condition))
        .detail(tensor != nullptr && tensor->dtype() == DType::boolean ? "all(x) is whether every element holds" : "");
  }
  builder.assert_value(to_tensor(builder.graph, condition, DType::boolean), "assertion failed" + because);
}

std::vector<std::string> Expander::values_in(ExpressionId root) {
  constexpr size_t kMaxShown = 6;
  std::vector<std::string> facts;
  for (std::vector<ExpressionId> pending = {root}; !pending.empty() && facts.size() < kMaxShown;) {
    const Expression& expression = syntax(pending.back());
    pending.pop_back();
    if (expression.kind == Expression::Kind::member) continue;
    const bool is_call = expression.kind == Expression::Kind::call;
    pending.insert(pending.end(), expression.parts.rbegin(), expression.parts.rend() - (is_call ? 1 : 0));
    if (expression.kind != Expression::Kind::name) continue;
    const std::string value = show(look_up(expression));
    const std::string fact = expression.text + " is " + value;
    if (value != expression.text && std::ranges::count(facts, fact) == 0) facts.push_back(fact);
  }
  return facts;
}

}  // namespace tenon::lang
