#include "lang/signature.h"

#include <algorithm>

#include "lang/diagnostics.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

/// `diagnostic` with what the function does take.
Diagnostic with_usage(Diagnostic diagnostic, const Signature& signature) {
  const std::string slots =
      join(signature.slots, ", ", [](const Slot& slot) { return slot.name + (slot.variadic ? "..." : ""); });
  diagnostic.details.push_back(fmt::format("it is {}({})", signature.name, slots));
  if (signature.declared_at.file != nullptr) {
    diagnostic.notes.push_back({signature.declared_at, signature.name + " is declared here"});
  }
  return diagnostic;
}

Diagnostic unknown_argument(const Signature& signature, const Label& argument) {
  std::vector<std::string_view> names;
  for (const Slot& slot : signature.slots) names.push_back(slot.name);
  std::string hint = suggestion(argument.name, names);
  constexpr std::pair<std::string_view, std::string_view> kElsewhere[] = {
      {"dim", "axis"}, {"keepdim", "keep"}, {"keepdims", "keep"}, {"is_causal", "causal"}, {"attn_mask", "mask"}};
  for (const auto& [theirs, ours] : kElsewhere) {
    if (argument.name == theirs && std::ranges::count(names, ours) > 0) hint = fmt::format("did you mean '{}'?", ours);
  }
  return error_at(argument.span, "{} has no parameter '{}'", signature.name, argument.name).detail(hint);
}

int slot_named(const Signature& signature, const Label& argument) {
  const auto found = std::ranges::find(signature.slots, argument.name, &Slot::name);
  if (found != signature.slots.end()) return static_cast<int>(found - signature.slots.begin());
  if (!signature.forwards) throw with_usage(unknown_argument(signature, argument), signature);
  return static_cast<int>(signature.slots.size()) - 1;
}

}  // namespace

std::string effect_names(Effects effects) {
  std::vector<std::string_view> names;
  for (size_t bit = 0; bit < std::size(kEffectNames); ++bit) {
    if ((effects >> bit & 1) != 0) names.push_back(kEffectNames[bit]);
  }
  return join(names, ", ");
}

Signature Signature::parse(std::string_view name, std::string_view slots, Effects effects) {
  Signature signature{.name = std::string(name), .effects = effects};
  while (!slots.empty()) {
    const std::string_view word = slots.substr(0, slots.find(' '));
    slots.remove_prefix(std::min(word.size() + 1, slots.size()));
    const size_t suffix = word.find_first_of("?.");
    signature.slots.push_back({std::string(word.substr(0, suffix)), suffix != word.npos, word.ends_with("...")});
  }
  return signature;
}

std::vector<int> match_arguments(const Signature& signature, std::span<const Label> arguments, Span call) {
  std::vector<int> slots;
  std::vector<bool> filled(signature.slots.size());
  int next = 0;
  for (const Label& argument : arguments) {
    if (argument.name.empty() && next == signature.slots.size()) {
      throw with_usage(error_at(argument.span, "{} takes at most {}, but got {}", signature.name,
                                counted(next, "argument"), arguments.size()),
                       signature);
    }
    const int slot = argument.name.empty() ? next : slot_named(signature, argument);
    const Slot& taken = signature.slots[slot];
    if (argument.name.empty() && !taken.variadic) ++next;
    if (filled[slot] && (!taken.variadic || argument.name == taken.name)) {
      throw error_at(argument.span, "{} gets '{}' twice", signature.name, taken.name);
    }
    filled[slot] = true;
    slots.push_back(slot);
  }
  for (size_t slot = 0; slot < filled.size(); ++slot) {
    if (filled[slot] || signature.slots[slot].optional) continue;
    throw with_usage(error_at(call, "{} needs the argument '{}'", signature.name, signature.slots[slot].name),
                     signature);
  }
  return slots;
}

}  // namespace tenon::lang
