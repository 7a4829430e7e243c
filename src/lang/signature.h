// What a function takes and may do, and the matching of a call's arguments to it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lang/source.h"

namespace tenon::lang {

/// A set of effects.
using Effects = uint8_t;
constexpr Effects kParam = 1;
constexpr Effects kRandom = 2;
constexpr Effects kState = 4;
constexpr Effects kExtern = 8;
constexpr Effects kAnyEffect = kParam | kRandom | kState | kExtern;

/// The words that follow `uses`, in the order of their bits.
constexpr std::string_view kEffectNames[] = {"param", "random", "state", "extern"};

/// The effects as they are written after `uses`.
std::string effect_names(Effects effects);

/// A place for an argument.
struct Slot {
  std::string name;
  bool optional = false;
  bool variadic = false;  ///< Takes all the remaining positional arguments, of which there may be none.
};

struct Signature {
  std::string name;
  std::vector<Slot> slots;
  Effects effects = 0;
  bool forwards = false;  ///< The last slot also takes named arguments that fit no other.
  Span declared_at;       ///< Has no file for a built-in.

  /// The signature that `slots` spells, as in "x sizes... axis?".
  static Signature parse(std::string_view name, std::string_view slots, Effects effects = 0);
};

/// How an argument is written.
struct Label {
  std::string_view name;  ///< Empty for a positional argument.
  Span span;
};

/// The slot of each argument. Throws a `Diagnostic` if one has none or a slot that needs one has none.
std::vector<int> match_arguments(const Signature& signature, std::span<const Label> arguments, Span call);

}  // namespace tenon::lang
