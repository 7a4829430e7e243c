// The values of expressions.
#include <algorithm>
#include <charconv>

#include "lang/expander.h"
#include "lang/limits.h"
#include "lang/uses.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

using Kind = Expression::Kind;

/// Calls, branches and constants within each other: room for a branch or two in each of the deepest chain of calls.
constexpr int kMaxNesting = 3 * kMaxDepth;

bool is_poison(const Object& object) { return object.is<Poison>(); }

/// The first of the parts that have values. A callee and a module are looked up in their own ways.
size_t first_evaluated(const Expression& expression) {
  return expression.kind == Kind::call || expression.kind == Kind::member ? 1 : 0;
}

/// Whether `left` settles the `and` or `or` that it stands in.
bool short_circuits(const Expression& expression, const Object& left) {
  if (expression.kind != Kind::operation || !left.is<bool>()) return false;
  return expression.text == (*left.get<bool>() ? "or" : "and");
}

template <typename Number>
std::optional<Number> read_number(std::string_view text) {
  Number number{};
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string_view unwrap(std::string_view text, char opener, char closer) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text.size() >= 2 && text.front() == opener && text.back() == closer ? text.substr(1, text.size() - 2) : text;
}

/// The value that `text` spells, if it has the type of `model`.
std::optional<Object> read_like(const Object& model, std::string_view text) {
  if (model.is<std::string_view>()) return text.starts_with('"') ? unwrap(text, '"', '"') : text;
  if (model.is<Size>()) return read_number<int64_t>(text);
  if (model.is<double>()) return read_number<double>(text);
  if (const List* list = model.get<List>()) {
    std::vector<Object> items;
    for (std::string_view rest = unwrap(text, '[', ']'); !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(word.size() + 1, rest.size()));
      const auto item = read_like(list->items().empty() ? Size() : list->items()[0], unwrap(word, '"', '"'));
      if (!item) return std::nullopt;
      items.push_back(*item);
    }
    return List(std::move(items));
  }
  const std::optional<Object> named = find_builtin_constant(text);
  return named && named->index() == model.index() ? named : std::nullopt;
}

}  // namespace

Object Expander::guard(Span place, const std::function<Object()>& work) {
  Diagnostic diagnostic{place};
  try {
    return work();
  } catch (const Error& error) {
    diagnostic.message = error.what();
  } catch (Diagnostic& thrown) {
    diagnostic = std::move(thrown);
  }
  diagnostic.calls = builder.calls();
  diagnostics_.report(std::move(diagnostic));
  // A failure is slow, and one that recurs is not reported again, so it must count towards some limit.
  spend(place, 100);
  return Poison();
}

void Expander::spend(Span place, int64_t steps) {
  steps_ += steps;
  Diagnostic excess{place};
  if (builder.graph.size() > kMaxNodes) {
    excess.message = fmt::format("the program expands to more than {} nodes", kMaxNodes);
  } else if (steps_ > kMaxSteps) {
    excess.message = fmt::format("expanding the program takes more than {} steps", kMaxSteps);
  } else if (builder.depth() > kMaxDepth) {
    excess.message = fmt::format("expansion is nested more than {} deep", kMaxDepth);
  } else if (nesting_ > kMaxNesting) {
    excess.message = fmt::format("calls, branches and constants are nested more than {} deep", kMaxNesting);
  } else {
    return;
  }
  excess.calls = builder.calls();
  diagnostics_.stop(std::move(excess));
}

/// Walks with its own stack, since a long sum makes a deep tree.
Object Expander::evaluate(ExpressionId root) {
  struct Task {
    const Expression* expression;
    size_t first_value;
  };
  const Scoped nested(nesting_, nesting_ + 1);
  std::vector<Task> tasks = {{&syntax(root), 0}};
  std::vector<Object> values;
  while (!tasks.empty()) {
    const Expression& expression = *tasks.back().expression;
    const std::span<Object> parts = std::span(values).subspan(tasks.back().first_value);
    const size_t next = first_evaluated(expression) + parts.size();
    if (parts.size() == 1 && short_circuits(expression, parts[0])) {
      tasks.pop_back();
    } else if (next < expression.parts.size()) {
      tasks.push_back({&syntax(expression.parts[next]), values.size()});
    } else {
      spend(expression.focus, 1);
      Object value = guard(expression.focus, [&] { return apply(expression, parts); });
      values.resize(tasks.back().first_value);
      values.push_back(std::move(value));
      tasks.pop_back();
    }
  }
  return std::move(values[0]);
}

Object Expander::apply(const Expression& expression, std::span<Object> parts) {
  switch (expression.kind) {
    case Kind::error:
    case Kind::any_size: return Poison();
    case Kind::integer: return Size(expression.integer);
    case Kind::number: return expression.number;
    case Kind::string: return std::string_view(expression.text);
    case Kind::name: return look_up(expression);
    case Kind::member:
      if (const Builtin* builtin = find_qualified_builtin(*frame_->module, expression))
        return Callable{.builtin = builtin};
      return global(find_member(*frame_->module, expression));
    case Kind::operation: return apply_operator(expression.text, expression, parts);
    case Kind::index: return apply_operator("[]", expression, parts);
    case Kind::named: return std::move(parts[0]);
    case Kind::omitted: return None();
    case Kind::ellipsis: return Ellipsis();
    case Kind::branch: return branch(expression, parts[0]);
    case Kind::slice:
    case Kind::list: {
      if (std::ranges::any_of(parts, is_poison)) return Poison();
      const List list({parts.begin(), parts.end()});
      return expression.kind == Kind::list ? Object(list) : Slice{list};
    }
    case Kind::call: break;
  }
  const std::optional<Callable> callee = callee_of(expression);
  if (!callee) return Poison();
  std::vector<Argument> arguments;
  for (size_t at = 0; at < parts.size(); ++at) {
    arguments.push_back({std::move(parts[at]), label_of(syntax(expression.parts[at + 1]))});
  }
  return invoke(*callee, std::move(arguments), expression.focus);
}

Object Expander::look_up(const Expression& name) {
  const auto local = frame_->locals.find(name.text);
  const bool is_local = local != frame_->locals.end();
  const Declaration* declaration = is_local && !frame_->in_named_type ? nullptr : frame_->module->find(name.text);
  if (is_local && (declaration == nullptr || declaration->kind != Declaration::Kind::constant)) {
    const Callable* function = local->second.get<Callable>();
    if (function != nullptr && frame_->declaration != nullptr) {
      check_effects(*frame_->declaration, {name.span, function->signature().name, function->signature().effects});
    }
    return local->second;
  }
  if (declaration != nullptr) return global({frame_->module, declaration});
  if (frame_->module->guessed.contains(name.text)) return Poison();
  if (const std::optional<Object> value = find_builtin_constant(name.text)) return *value;
  if (reads_data && frame_ == &outermost_) {
    if (std::ranges::count(data, name.text, &DataName::name) == 0) data.push_back({name.text});
    return Poison{name.text};
  }
  const Builtin* builtin = find_builtin(name.text);
  if (builtin != nullptr) return Callable{.builtin = builtin};
  // A name that does not exist has been reported, so without an error this is a size name that nothing has bound.
  if (!diagnostics_.empty()) return Poison();
  throw error_at(name.span, "the size '{}' has no value here, since no tensor has given it one", name.text);
}

Object Expander::global(Symbol symbol) {
  const Declaration* declaration = symbol.declaration;
  if (declaration == nullptr || declaration->broken || declaration->kind == Declaration::Kind::type) return Poison();
  return declaration->is_callable() ? Callable{symbol} : constant(symbol);
}

Object Expander::constant(Symbol symbol) {
  const Declaration& declaration = *symbol.declaration;
  if (declaration.broken || program_.recursive.contains(&declaration)) return Poison();
  if (const auto found = constants_.find(&declaration); found != constants_.end()) return found->second;
  Frame frame{symbol.module, &declaration};
  const Scoped scope(frame_, &frame);
  const Scoped<std::optional<Initialising>> outside(builder.initialising, std::nullopt);
  const Name& name = declaration.name;
  evaluated_.push_back(&declaration);
  return constants_[&declaration] = guard(name.span, [&]() -> Object {
           Object value = evaluate(declaration.value);
           if (declaration.type.valid())
             value = conform(declaration.type, value, name.text, syntax(declaration.value).span);
           const auto text = setup_.overrides.find(&declaration);
           if (text == setup_.overrides.end() || value.is<Poison>()) return value;
           if (const std::optional<Object> given = read_like(value, text->second)) return *given;
           fail("{} is {}, so it cannot be set to '{}'", name.text, describe(value), text->second);
         });
}

Object Expander::apply_operator(std::string_view symbol, const Expression& expression, std::span<Object> parts) {
  std::vector<Argument> arguments;
  for (size_t at = 0; at < parts.size(); ++at) {
    arguments.push_back({std::move(parts[at]), {"", syntax(expression.parts[at]).span}, at == 0 ? 0 : 1});
  }
  return call_builtin(operator_builtin(symbol), arguments, expression.focus);
}

}  // namespace tenon::lang
