#include "driver/model.h"

#include <algorithm>
#include <utility>

#include "driver/compilation.h"
#include "driver/drafts.h"
#include "driver/library/loaded.h"
#include "driver/state_memory.h"
#include "ir/block.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

bool same_values(const Tensor& first, const Tensor& second) {
  return first.extents() == second.extents() && std::equal(first.data(), first.data() + first.bytes(), second.data());
}

bool is_open(const Port& port) { return !port.is_single() || !port.has_rank; }

void check_type(const Port& port, const Tensor& tensor) {
  if (tensor.dtype() != port.type.dtype)
    fail("input '{}' must be {}, but is {}", port.name, describe(port), describe(tensor.dtype(), tensor.extents()));
}

/// One size of one input.
struct Axis {
  size_t input;
  size_t axis;
};
using Namesakes = std::vector<Axis>;

/// The axes that share each name, where they may differ. What a branch does not read is often only a placeholder.
std::vector<Namesakes> loose_namesakes(const Blueprint& blueprint, const CompileOptions& options) {
  const bool is_loose = options.loose_sizes || blueprint.first.question || has_blocks(blueprint.first.graph);
  std::map<uint64_t, Namesakes> by_name;
  for (size_t input = 0; is_loose && blueprint.redraft && input < blueprint.inputs.size(); ++input) {
    const Shape& shape = blueprint.inputs[input].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].constant()) by_name[shape[axis].hash()].push_back({input, axis});
    }
  }
  std::vector<Namesakes> groups;
  for (const auto& [name, axes] : by_name) {
    if (axes.size() > 1) groups.push_back(axes);
  }
  return groups;
}

/// Lets go of the means to draft again, and with them of the model's file, if no run can need them.
const Blueprint& trimmed(Blueprint& blueprint, bool has_namesakes) {
  const bool is_pinned = std::ranges::any_of(blueprint.first.graph.inputs(), &Input::pinned);
  if (!has_namesakes && !is_pinned && !blueprint.first.question) blueprint.redraft = nullptr;
  return blueprint;
}

std::vector<Items> run_as_tensors(const Model& model, std::span<const NamedItems> feeds, const RunOptions& options) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, items] : feeds) {
    if (!items || items->size() != 1) fail("input '{}' must be one tensor", name);
    tensors.push_back({name, items->front()});
  }
  std::vector<Items> results;
  for (Tensor& result : model.run(tensors, options)) results.emplace_back(std::vector{std::move(result)});
  return results;
}

}  // namespace

struct Model::State {
  mutable StateMemory memory;
  std::vector<Namesakes> namesakes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  SymbolValues dims;
  int threads;
  std::optional<Drafts> drafts;
  std::optional<library::LoadedLibrary> library;  ///< In their place, for a model that is built already.
  PlanSummary plan;
  std::map<std::string, Tensor> pinned;  ///< The defaults that the first draft's structure rests on.
  bool is_direct;                        ///< Whether the first draft gives every output, as one tensor each.

  State(Blueprint& blueprint, const CompileOptions& options)
      : memory(blueprint, options),
        namesakes(loose_namesakes(blueprint, options)),
        inputs(std::move(blueprint.inputs)),
        outputs(std::move(blueprint.outputs)),
        dims(options.dims),
        threads(threads_of(options)),
        drafts(std::in_place, trimmed(blueprint, !namesakes.empty()), options),
        plan(drafts->first().graph ? drafts->first().graph->usual().summary() : empty_plan(options)),
        is_direct(!blueprint.first.question && memory.data() == nullptr &&
                  std::ranges::all_of(outputs, &Port::is_single)) {
    add_jit_region(plan, blueprint.first);
    for (const Input& input : blueprint.first.graph.inputs()) {
      if (input.pinned) pinned[input.name] = input.default_value->clone();
    }
  }

  State(Blueprint& blueprint, const Prebuilt& built, const CompileOptions& options)
      : memory(blueprint, options),
        inputs(std::move(blueprint.inputs)),
        outputs(std::move(blueprint.outputs)),
        library(std::in_place, built, options),
        plan(library->plan()),
        is_direct(true) {
    threads = library->threads();
  }

  /// The feed for each input, or null where there is none.
  template <typename Feed>
  std::vector<const Feed*> match(std::span<const Feed> feeds) const {
    std::vector<const Feed*> given(inputs.size());
    for (const Feed& feed : feeds) {
      const auto port = std::ranges::find(inputs, feed.name, &Port::name);
      if (port == inputs.end()) {
        const auto quoted = [](const Port& input) { return "'" + input.name + "'"; };
        fail("the model has no input named '{}'; {}", feed.name,
             inputs.empty() ? "it takes none" : "its inputs are " + join(inputs, ", ", quoted));
      }
      if (std::exchange(given[port - inputs.begin()], &feed) != nullptr) fail("input '{}' is given twice", feed.name);
    }
    for (size_t position = 0; position < inputs.size(); ++position) {
      const Port& port = inputs[position];
      if (given[position] == nullptr && !port.has_default && !port.is_optional)
        fail("input '{}' is missing; it must be {}", port.name, describe(port));
    }
    return given;
  }

  /// Whether the drafts for a run that gives this tensor must not rest on the input's default.
  bool replaces_default(const Port& port, const Tensor& tensor) const {
    if (!port.has_default || library) return false;
    const auto found = pinned.find(port.name);
    // A later draft might pin any default.
    return found == pinned.end() ? drafts->first().question.has_value() : !same_values(tensor, found->second);
  }

  decltype(Facts::apart) axes_apart(const std::vector<const Tensor*>& given) const {
    decltype(Facts::apart) apart;
    Extents values;
    for (const Namesakes& axes : namesakes) {
      values.clear();
      for (const auto [input, axis] : axes) {
        if (given[input] == nullptr || axis >= given[input]->extents().size()) continue;
        const int64_t value = given[input]->extents()[axis];
        const int number = std::ranges::find(values, value) - values.begin();
        if (number == values.size()) values.push_back(value);
        if (number > 0) apart[{inputs[input].name, axis}] = number;
      }
    }
    return apart;
  }

  Outcome run(std::span<const NamedItems> feeds, RunOptions options) const {
    const std::vector<const NamedItems*> given = match(feeds);
    std::vector<NamedTensor> tensors;
    std::vector<const Tensor*> shaped(inputs.size());
    Facts facts{dims};
    for (size_t input = 0; input < inputs.size(); ++input) {
      const Port& port = inputs[input];
      if (given[input] == nullptr || (!given[input]->items && port.is_optional)) continue;
      const Items& items = given[input]->items;
      if (!items || (!port.is_sequence && items->size() != 1)) fail("input '{}' must be {}", port.name, describe(port));
      if (is_open(port)) facts.ranks[port.name];
      for (size_t position = 0; position < items->size(); ++position) {
        const Tensor& tensor = (*items)[position];
        check_type(port, tensor);
        tensors.push_back({item_name(port, position), tensor});
        shaped[input] = &tensor;
        if (is_open(port)) facts.ranks[port.name].push_back(static_cast<int>(tensor.extents().size()));
        if (replaces_default(port, tensor)) facts.replaced.insert(port.name);
      }
    }
    facts.apart = axes_apart(shaped);
    const bool is_first = facts.replaced.empty() && facts.apart.empty() && std::ranges::none_of(inputs, is_open);
    const auto lock = memory.lock();
    options.state = memory.data();
    return drafts->run(std::move(tensors), is_first ? std::nullopt : std::optional(facts), options);
  }
};

Model::Model(Blueprint blueprint, const CompileOptions& options) {
  if (blueprint.prebuilt) {
    state_ = std::make_unique<State>(blueprint, *blueprint.prebuilt, options);
    return;
  }
  fix_dims(blueprint, options.dims);
  state_ = std::make_unique<State>(blueprint, options);
}

Model::Model(Model&&) noexcept = default;
Model::~Model() = default;

const std::vector<Port>& Model::inputs() const { return state_->inputs; }
const std::vector<Port>& Model::outputs() const { return state_->outputs; }
const PlanSummary& Model::plan() const { return state_->plan; }
int Model::threads() const { return state_->threads; }

void Model::reset() const { state_->library ? state_->library->reset() : state_->memory.reset(); }

std::vector<NamedTensor> Model::state() const {
  return state_->library ? state_->library->state() : state_->memory.tensors();
}

void Model::set_state(const std::string& name, const Tensor& tensor) const {
  state_->library ? state_->library->set_state(name, tensor) : state_->memory.write(name, tensor);
}

Stats Model::stats() const {
  if (state_->library) return {.kernels = plan().kernels};
  const Costs& costs = state_->drafts->costs();
  return {plan().kernels + costs.late_kernels, costs.compiled, plan().fallback_nodes + costs.late_fallback_nodes,
          costs.seconds, costs.specialized};
}

std::vector<Items> Model::run_items(std::span<const NamedItems> feeds, const RunOptions& options) const {
  if (state_->library) return run_as_tensors(*this, feeds, options);
  Outcome outcome = state_->run(feeds, options);
  std::vector<Items> results;
  auto next = std::make_move_iterator(outcome.tensors.begin());
  for (const int count : outcome.draft->counts) {
    results.emplace_back();
    if (count == kAbsent) continue;
    results.back().emplace(next, next + count);
    next += count;
  }
  return results;
}

std::vector<Tensor> Model::run(std::span<const NamedTensor> feeds, const RunOptions& options) const {
  bool is_direct = state_->is_direct;
  std::vector<const Tensor*> given;
  for (const NamedTensor* feed : state_->match(feeds)) {
    const Port& port = inputs()[given.size()];
    given.push_back(feed == nullptr ? nullptr : &feed->tensor);
    if (feed == nullptr) continue;
    check_type(port, feed->tensor);
    is_direct = is_direct && !state_->replaces_default(port, feed->tensor);
  }
  if (state_->library) return state_->library->run(given, options);
  if (is_direct && state_->axes_apart(given).empty())
    return state_->drafts->first().graph->run(std::move(given), options);

  std::vector<NamedItems> items;
  for (const auto& [name, tensor] : feeds) items.push_back({name, std::vector{tensor}});
  std::vector<Tensor> results;
  for (Items& result : run_items(items, options)) {
    const Port& port = outputs()[results.size()];
    if (!result || port.is_sequence)
      fail("output '{}' is {}, which only Python takes", port.name, result ? "a sequence" : "empty");
    results.push_back(std::move(result->front()));
  }
  return results;
}

}  // namespace tenon
