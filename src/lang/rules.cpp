#include "lang/rules.h"

#include <algorithm>

#include "support/error.h"

namespace tenon::lang {
namespace {

/// What one of the block's settings asks of a function.
struct RuleKind {
  std::string_view setting;
  std::string_view library;
  size_t leading;  ///< The first parameters, which training fills.
  std::string_view leading_in_words;
};

constexpr RuleKind kOptimizerKind{"optimizer", kOptimizers, 2, "a weight and its gradient"};
constexpr RuleKind kScheduleKind{"schedule", kSchedules, 1, "the number of the step"};

const Module& standard_module(const Program& program, std::string_view name) {
  const auto is_it = [&](const Module& module) { return module.file->name() == name; };
  return *std::ranges::find_if(program.modules, is_it);
}

Symbol find_rule(const Program& program, const RuleKind& kind, const Expression& word) {
  const Module& entry = program.entry();
  if (word.kind == Expression::Kind::member) return find_member(entry, word);
  const bool is_word = word.kind == Expression::Kind::name || word.kind == Expression::Kind::string;
  const std::string_view name = is_word ? word.text : word.span.text();
  const Declaration* own = entry.find(name);
  if (own != nullptr && own->kind == Declaration::Kind::function) return {&entry, own};
  const Module& library = standard_module(program, kind.library);
  std::vector<std::string_view> names;
  for (const Declaration& declaration : library.syntax.declarations) {
    if (!declaration.exported) continue;
    if (declaration.name.text == name) return {&library, &declaration};
    names.emplace_back(declaration.name.text);
  }
  std::vector<std::string> choices(names.begin(), names.end());
  choices.emplace_back("a function of your own");
  throw error_at(word.span, "unknown choice of {} '{:.40}'", kind.setting, name)
      .detail(suggestion(name, names))
      .detail("it can be " + enumerate(choices, "or"));
}

/// The function's signature without what training gives it. `steps` may come from either, and so is last.
Signature open_signature(const Declaration& function, const RuleKind& kind) {
  Signature signature{.name = function.name.text};
  const std::span<const Slot> slots = std::span(function.signature.slots).subspan(kind.leading);
  const std::string_view supplied = &kind == &kScheduleKind ? "steps" : "step";
  for (const Slot& slot : slots) {
    if (slot.name != supplied) signature.slots.push_back(slot);
  }
  if (&kind == &kScheduleKind && signature.slots.size() < slots.size()) signature.slots.push_back({"steps", true});
  return signature;
}

std::optional<Rule> read_rule(const Program& program, const RuleKind& kind, const Expression& written,
                              Expander& expander) {
  const Syntax& syntax = program.entry().syntax;
  const bool is_call = written.kind == Expression::Kind::call;
  const Expression& word = is_call ? syntax[written.parts[0]] : written;
  Rule rule{.function = find_rule(program, kind, word), .site = written.focus};
  const Declaration* function = rule.function.declaration;
  if (function == nullptr || function->broken) return std::nullopt;
  if (function->kind != Declaration::Kind::function || function->parameters.size() < kind.leading) {
    throw error_at(word.span, "the {} must be a function that first takes {}", kind.setting, kind.leading_in_words)
        .note(function->name.span, function->name.text + " is declared here");
  }
  if ((function->signature.effects & kParam) != 0)
    throw error_at(word.span, "the {} cannot have parameters; 'state' lasts from step to step", kind.setting);
  const std::span<const ExpressionId> given = std::span(written.parts).subspan(is_call ? 1 : written.parts.size());
  std::vector<Label> labels;
  for (const ExpressionId id : given) labels.push_back(label_of(syntax[id]));
  const Signature signature = open_signature(*function, kind);
  const std::vector<int> slots = match_arguments(signature, labels, written.focus);
  for (size_t at = 0; at < slots.size(); ++at) {
    const Slot& slot = *std::ranges::find(function->signature.slots, signature.slots[slots[at]].name, &Slot::name);
    rule.arguments.push_back({expander.evaluate(given[at]), {slot.name, labels[at].span}});
  }
  return rule;
}

std::string_view argument_name(const Argument& argument) { return argument.label.name; }

/// Calls the rule with `leading`, then its own arguments and those of `named` that it takes, which replace its own.
Object call_rule(const Rule& rule, Expander& expander, const std::vector<Object>& leading,
                 const std::map<std::string_view, Object>& named, const std::string& path) {
  std::vector<Argument> arguments;
  for (const Object& value : leading) arguments.push_back({value, {"", rule.site}});
  for (const Argument& argument : rule.arguments) {
    if (!named.contains(argument.label.name)) arguments.push_back(argument);
  }
  for (const Slot& slot : std::span(rule.function.declaration->signature.slots).subspan(leading.size())) {
    if (named.contains(slot.name)) arguments.push_back({named.at(slot.name), {slot.name, rule.site}});
  }
  return expander.call_under(path, rule.function, std::move(arguments), rule.site);
}

}  // namespace

bool Rule::lacks(std::string_view name) const {
  return std::ranges::count(function.declaration->signature.slots, name, &Slot::name) > 0 &&
         std::ranges::count(arguments, name, argument_name) == 0;
}

std::optional<Rule> read_optimizer(const Program& program, const Expression& written, Expander& expander) {
  return read_rule(program, kOptimizerKind, written, expander);
}

std::optional<Rule> read_schedule(const Program& program, const Expression& written, Expander& expander) {
  return read_rule(program, kScheduleKind, written, expander);
}

Rule default_optimizer(const Program& program, Span site) {
  const Module& library = standard_module(program, kOptimizers);
  return {.function = {&library, library.find("adam")}, .site = site};
}

Object base_rate(const Rule& optimizer, Expander& expander) {
  const auto given = std::ranges::find(optimizer.arguments, "lr", argument_name);
  const bool is_given = given != optimizer.arguments.end();
  if (!is_given && !optimizer.lacks("lr")) return None();
  const Object rate = is_given ? given->value : expander.default_of(optimizer.function, "lr");
  if (rate.is<Poison>() || rate.number() >= 0.0) return rate;
  throw error_at(is_given ? given->label.span : optimizer.site,
                 "{} needs a number that is not negative for 'lr', but got {}",
                 optimizer.function.declaration->name.text, describe(rate));
}

Object rate_factor(const Rule& schedule, Expander& expander, Value step, int64_t steps) {
  std::map<std::string_view, Object> named;
  if (schedule.lacks("steps")) named["steps"] = Size(steps);
  Object factor = call_rule(schedule, expander, {Real{step}}, named, "schedule");
  if (factor.is<Poison>()) return factor;
  const Value* tensor = factor.get<Value>();
  if (!factor.number() && !factor.is<Real>() && (tensor == nullptr || tensor->rank() != 0))
    throw error_at(schedule.site, "a schedule must give one number, but this gives {}", describe(factor));
  return to_tensor(expander.builder.graph, factor, DType::f64);
}

Object next_weight(const Rule& optimizer, Expander& expander, const Descent& descent) {
  const Object next = call_rule(optimizer, expander, {descent.weight, descent.gradient},
                                {{"step", Real{descent.step}}, {"lr", Real{descent.rate}}}, descent.name);
  if (next.is<Poison>() || (next.is<Value>() && next.get<Value>()->type() == descent.weight.type())) return next;
  throw error_at(optimizer.site, "an optimizer must give the next weight, which is {}, but this gives {}",
                 to_string(descent.weight.type()), describe(next));
}

}  // namespace tenon::lang
