// The text of a `train` block, and the arrays that its loss reads.
#pragma once

#include "lang/rehearsal.h"
#include "lang/syntax.h"
#include "lang/training.h"

namespace tenon::lang {

/// The `train` block of the graph with that name, or null.
const Section* train_block(const Syntax& syntax, std::string_view graph);

/// The value of one of the block's settings, which is invalid if it has none.
ExpressionId setting_of(const Section& section, std::string_view name);

/// The text of `file` with `settings` in the `train` block of `graph`, which is added if there is none.
std::string with_settings(const SourceFile& file, const Syntax& syntax, const std::string& graph,
                          const std::map<std::string, std::string>& settings);

/// The graph's `inputs`, then the arrays that only the loss reads, with the types that their uses or `sample` tell.
std::vector<DataArray> data_arrays(std::span<const NamedType> inputs, std::span<const DataName> names,
                                   std::span<const NamedTensor> sample);

/// Notes the classes of each array whose elements `uses` choose by.
void bound_classes(std::vector<DataArray>& arrays, std::span<const ClassUse> uses);

}  // namespace tenon::lang
