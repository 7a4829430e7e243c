#include "lang/sections.h"

#include <algorithm>
#include <cmath>

#include "lang/rules.h"
#include "ops/elementwise.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

/// A word that a setting may be, and the numbers that it takes, as in `Signature::parse`.
struct Choice {
  std::string_view name;
  std::string_view slots;
};

struct Setting {
  enum class Kind : uint8_t { loss, optimizer, schedule, choice, count, amount, fraction };

  std::string_view name;
  Kind kind;
  std::vector<Choice> choices;  ///< In an `infer` block, the first changes nothing.
};

const std::vector<Setting>& settings_of(std::string_view keyword) {
  using enum Setting::Kind;
  static const std::vector<Setting> kTrain = {
      {"loss", loss},
      {"optimizer", optimizer},
      {"schedule", schedule},
      {"clip", choice, {{"norm", "limit"}, {"value", "limit"}, {"none"}}},
      {"precision", choice, {{"f32"}, {"bf16"}}},
      {"epochs", count},
      {"batch_size", count},
      {"accumulate", count},
  };
  static const std::vector<Setting> kInfer = {
      {"precision", choice, {{"f32"}, {"bf16"}}},
      {"quantize", choice, {{"none"}, {"int8"}, {"int4"}, {"int2"}, {"ternary"}, {"fp8"}}},
      {"kv_cache", choice, {{"f32"}, {"f16"}, {"int8"}, {"int4"}}},
      {"temperature", amount},
      {"top_k", count},
      {"top_p", fraction},
      {"max_tokens", count},
  };
  return keyword == "train" ? kTrain : kInfer;
}

/// The one of `options` with that name.
template <typename Option>
const Option& pick(const std::vector<Option>& options, std::string_view name, Span place, std::string_view what) {
  const auto found = std::ranges::find(options, name, &Option::name);
  if (found != options.end()) return *found;
  std::vector<std::string_view> names;
  for (const Option& option : options) names.push_back(option.name);
  throw error_at(place, "unknown {} '{:.40}'", what, name)
      .detail(suggestion(name, names))
      .detail("it can be " + enumerate({names.begin(), names.end()}, "or"));
}

/// Throws a `Diagnostic` if the block has given the key of `entry` before.
void check_unique(const Entry& entry, std::map<std::string_view, Span>& seen) {
  const auto [first, is_new] = seen.emplace(entry.key.text, entry.key.span);
  if (!is_new)
    throw error_at(entry.key.span, "'{}' is given twice", entry.key.text).note(first->second, "it is first given here");
}

void check_arguments(const Choice& choice, const Expression& written, const Syntax& syntax, Expander& expander) {
  const Signature signature = Signature::parse(choice.name, choice.slots);
  const bool is_call = written.kind == Expression::Kind::call;
  const std::span<const ExpressionId> given = std::span(written.parts).subspan(is_call ? 1 : 0);
  std::vector<Label> labels;
  for (const ExpressionId id : given) labels.push_back(label_of(syntax[id]));
  const std::vector<int> slots = match_arguments(signature, labels, written.focus);
  for (size_t at = 0; at < slots.size(); ++at) {
    const Argument argument{expander.evaluate(given[at]), labels[at], slots[at]};
    const Call call(expander.builder, signature, {&argument, 1});
    if (!argument.value.is<Poison>() && !(argument.value.number() >= 0.0))
      throw call.mismatch(argument, "a number that is not negative");
  }
}

const Choice& check_choice(const Setting& setting, ExpressionId id, const Module& module, Expander& expander) {
  const Expression& written = module.syntax[id];
  const Expression& word = written.kind == Expression::Kind::call ? module.syntax[written.parts[0]] : written;
  const bool is_word = word.kind == Expression::Kind::name || word.kind == Expression::Kind::string;
  const Choice& choice = pick(setting.choices, is_word ? word.text : word.span.text(), word.span,
                              fmt::format("choice of {}", setting.name));
  check_arguments(choice, written, module.syntax, expander);
  return choice;
}

void check_loss(ExpressionId id, const Module& module, Expander& expander) {
  const Scoped reading(expander.reads_data, true);
  evaluate_loss(id, expander);
  const Span whole = module.syntax[id].span;
  const auto is_the_graphs = [&](const Expression& part) {
    return part.kind == Expression::Kind::name && part.span.begin >= whole.begin && part.span.end <= whole.end &&
           expander.has_local(part.text);
  };
  if (std::ranges::none_of(module.syntax.expressions, is_the_graphs)) fail("the loss uses none of the graph's names");
}

/// Tries the optimiser on the first parameter that it would get.
void check_optimizer(const Expression& written, const Program& program, Expander& expander) {
  const std::optional<Rule> rule = read_optimizer(program, written, expander);
  if (!rule) return;
  base_rate(*rule, expander);
  const auto learns = [](const Parameter& parameter) { return !parameter.frozen && is_float(parameter.dtype); };
  const auto first = std::ranges::find_if(expander.parameters, learns);
  const Value weight = widen(expander.builder.stand_in(
      first == expander.parameters.end() ? Type{DType::f32, {1}} : Type{first->dtype, shape_of(first->extents)}));
  const Value number = expander.builder.stand_in({DType::f64});
  next_weight(*rule, expander, {"optimizer", weight, weight, number, number});
}

void check_schedule(const Expression& written, const Program& program, Expander& expander) {
  if (const std::optional<Rule> rule = read_schedule(program, written, expander))
    rate_factor(*rule, expander, expander.builder.stand_in({DType::f64}), INT32_MAX);
}

void check_number(const Setting& setting, ExpressionId id, const Module& module, Expander& expander) {
  const Expression& written = module.syntax[id];
  if (written.kind == Expression::Kind::name && module.find(written.text) == nullptr) {
    fail("{} must be a number, but '{}' is no constant", setting.name, written.text);
  }
  const Object value = expander.evaluate(id);
  if (value.is<Poison>()) return;
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds) fail("{} must be {}, but is {}", setting.name, wanted, describe(value));
  };
  if (setting.kind == Setting::Kind::count) require(value.integer() > 0, "a positive int");
  if (setting.kind == Setting::Kind::amount) require(value.number() >= 0.0, "a number that is not negative");
  if (setting.kind == Setting::Kind::fraction)
    require(value.number() > 0.0 && value.number() <= 1.0, "above 0 and at most 1");
}

}  // namespace

std::vector<std::pair<std::string, std::string>> read_meta(const Section& section, const Module& module,
                                                           Expander& expander) {
  std::vector<std::pair<std::string, std::string>> entries;
  std::map<std::string_view, Span> seen;
  for (const Entry& entry : section.entries) {
    expander.guard(module.syntax[entry.value].span, [&] {
      check_unique(entry, seen);
      const Object value = expander.evaluate(entry.value);
      if (value.is<Value>()) fail("'meta' holds compile-time values, but this is {}", describe(value));
      entries.emplace_back(entry.key.text, value.is<std::string_view>() ? *value.get<std::string_view>() : show(value));
      return None();
    });
  }
  return entries;
}

Object evaluate_loss(ExpressionId id, Expander& expander) {
  Object loss = expander.evaluate(id);
  const Value* tensor = loss.get<Value>();
  if (!loss.is<Poison>() && (tensor == nullptr || tensor->rank() != 0 || !is_float(tensor->dtype()))) {
    fail("the loss must be a scalar of floats, but is {}", describe(loss));
  }
  return loss;
}

std::map<std::string, std::string> check_settings(const Section& section, const Program& program, Expander& expander) {
  const Module& module = program.entry();
  std::map<std::string, std::string> values;
  const std::string& keyword = section.keyword.text;
  std::map<std::string_view, Span> seen;
  for (const Entry& entry : section.entries) {
    const Span place = module.syntax[entry.value].span;
    expander.guard(place, [&] {
      check_unique(entry, seen);
      const Setting& setting = pick(settings_of(keyword), entry.key.text, entry.key.span, "setting of " + keyword);
      if (setting.kind == Setting::Kind::loss) {
        check_loss(entry.value, module, expander);
      } else if (setting.kind == Setting::Kind::optimizer) {
        check_optimizer(module.syntax[entry.value], program, expander);
      } else if (setting.kind == Setting::Kind::schedule) {
        check_schedule(module.syntax[entry.value], program, expander);
      } else if (setting.kind != Setting::Kind::choice) {
        check_number(setting, entry.value, module, expander);
        values[entry.key.text] = show(expander.evaluate(entry.value));
      } else {
        const Choice& choice = check_choice(setting, entry.value, module, expander);
        values[entry.key.text] = choice.name;
      }
      return None();
    });
  }
  expander.guard(section.keyword.span, [&] {
    const auto is_loss = [](const auto& entry) {
      return !suggestion(entry.first, {"loss"}).empty() || entry.first == "loss";
    };
    if (keyword == "train" && !section.broken && std::ranges::none_of(seen, is_loss))
      fail("a 'train' block needs a loss");
    return None();
  });
  return values;
}

}  // namespace tenon::lang
