// The three ways to divide a model among ranks. Each gives one rank an ordinary model, which takes all the inputs and
// gives all the outputs, or throws an `Error` that says why the model cannot be divided so.
#pragma once

#include <functional>

#include "dist/collectives.h"
#include "ir/blueprint.h"

namespace tenon::dist {

/// What a split is tuned for. It gives right results at any sizes.
struct Workload {
  SymbolValues sizes;     ///< A size that is not here counts as 1.
  int micro_batches = 0;  ///< Of a pipeline; 0 leaves it to Tenon.
};

/// Each rank takes a share of the batch, and they gather whatever mixes the samples.
Blueprint split_data(const Blueprint& model, const Team& team, const Workload& workload);
/// Each rank takes a share of every large weight.
Blueprint split_tensors(const Blueprint& model, const Team& team, const Workload& workload);
/// Each rank takes a stretch of the model, and the batch flows through them in parts.
Blueprint split_pipeline(const Blueprint& model, const Team& team, const Workload& workload);

/// Whether the node is a product with a large constant matrix, or a convolution with large constant filters, of a
/// value that is not constant. `constant` is what `constant_nodes` gives.
bool applies_weight(const Graph& graph, const std::vector<bool>& constant, const Node& node);
/// Whether it takes rows from a large constant table.
bool looks_up(const Graph& graph, const std::vector<bool>& constant, const Node& node);
/// Whether it is a product, a convolution, an attention or any other node that is too costly to repeat on every rank.
bool is_heavy(const Graph& graph, const std::vector<bool>& constant, const Node& node);

}  // namespace tenon::dist
