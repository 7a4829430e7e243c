// The `meta`, `train` and `infer` blocks.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <map>
#include "lang/expander.h"

namespace tenon::lang {

/// The entries of a `meta` block as text, from an expander whose scope is the top of the block's module.
std::vector<std::pair<std::string, std::string>> read_meta(const Section& section, const Module& module,
                                                           Expander& expander);

/// Checks a `train` or `infer` block of the entry file with an expander that has just expanded the block's graph.
/// Gives each setting but the loss, the optimiser and the schedule as text.
/// A setting that changes what a run computes, and cannot be honoured, is deferred.
std::map<std::string, std::string> check_settings(const Section& section, const Program& program, Expander& expander);

/// The value of a loss, which is a scalar of floats or poison.
Object evaluate_loss(ExpressionId id, Expander& expander);

}  // namespace tenon::lang
