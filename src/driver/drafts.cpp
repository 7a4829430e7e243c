#include "driver/drafts.h"

#include <algorithm>
#include <chrono>

#include "driver/feeds.h"
#include "driver/float_mode.h"
#include "ir/state.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon {
namespace {

constexpr size_t kMostDrafts = 32;

void append_bytes(std::string& path, const void* data, size_t bytes) {
  path.append(reinterpret_cast<const char*>(&bytes), sizeof bytes);
  if (bytes > 0) path.append(static_cast<const char*>(data), bytes);
}

std::string path_of(const Facts& facts) {
  std::string path = "facts";
  for (const auto& [name, ranks] : facts.ranks) {
    append_bytes(path, name.data(), name.size());
    append_bytes(path, ranks.data(), ranks.size() * sizeof(int));
  }
  path += '|';
  for (const auto& [axis, number] : facts.apart) {
    append_bytes(path, axis.first.data(), axis.first.size());
    path += fmt::format("{} {}", axis.second, number);
  }
  path += '|';
  for (const std::string& name : facts.replaced) append_bytes(path, name.data(), name.size());
  return path + '|';
}

std::vector<const Tensor*> arguments_for(const CompiledDraft& draft, const std::vector<NamedTensor>& given) {
  std::vector<const Tensor*> arguments;
  for (const Port& port : draft.inputs) {
    const auto found = std::ranges::find(given, port.name, &NamedTensor::name);
    arguments.push_back(found == given.end() ? nullptr : &found->tensor);
  }
  return arguments;
}

Tensor evaluate_question(const CompiledDraft& draft, const std::vector<const Tensor*>& arguments) {
  SymbolValues values;
  for (size_t input = 0; input < arguments.size(); ++input) {
    const Port& port = draft.inputs[input];
    if (arguments[input] == nullptr) continue;
    const Extents& extents = arguments[input]->extents();
    if (extents.size() != port.type.shape.size())
      fail("input '{}' must be {}, but its shape is {}", port.name, to_string(port.type), to_string(shape_of(extents)));
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const Atom* atom = port.type.shape[axis].atom();
      if (atom != nullptr && atom->kind == Atom::Kind::symbol) values.emplace(atom->name, extents[axis]);
    }
  }
  return Tensor::filled(Scalar::of_integer(DType::i64, evaluate({*draft.question->size}, values)[0]));
}

}  // namespace

void fix_dims(Blueprint& blueprint, const SymbolValues& dims) {
  if (blueprint.prebuilt)
    fail("{} is already built; this needs the model that it was built from", blueprint.prebuilt->path);
  if (dims.empty()) return;
  const std::set<std::string> names = size_names(blueprint.inputs);
  for (const auto& [name, value] : dims) {
    if (!names.contains(name)) {
      fail("the model has no size named '{}'; {}", name,
           names.empty() ? "all its sizes are fixed" : "its named sizes are " + join(names, ", "));
    }
    if (value < 0) fail("the size '{}' cannot be {}", name, value);
  }
  for (std::vector<Port>* ports : {&blueprint.inputs, &blueprint.outputs}) {
    for (Port& port : *ports) {
      for (Size& size : port.type.shape) size = substitute(size, dims);
    }
  }
  // Fixed sizes may answer a question.
  const DefaultFloatMode mode;
  if (blueprint.first.question && blueprint.first.question->resume) blueprint.first = blueprint.redraft({dims});
}

CompiledDraft::CompiledDraft(const Draft& draft, const CompileOptions& options, Commons& commons)
    : question(draft.question), counts(draft.counts) {
  for (const Input& input : draft.graph.inputs()) {
    if (!is_state(input.name)) inputs.push_back({input.name, draft.graph[input.node].type});
  }
  for (const Output& output : draft.graph.outputs()) outputs.push_back(output.name);
  if (!outputs.empty() || !question) graph.emplace(draft.graph, options, commons);
}

Drafts::Drafts(const Blueprint& blueprint, const CompileOptions& options)
    : options_(options),
      redraft_(blueprint.redraft),
      first_(std::make_shared<const CompiledDraft>(blueprint.first, options, commons_)) {
  options_.dump = nullptr;
}

std::shared_ptr<const CompiledDraft> Drafts::find(const std::string& path, const std::function<Draft()>& make) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = std::ranges::find(recent_, path, &Entry::first); known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
    return known->second;
  }
  const DefaultFloatMode mode;
  const auto start = std::chrono::steady_clock::now();
  const Draft draft = make();
  commons_.costs.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  recent_.emplace_front(path, std::make_shared<const CompiledDraft>(draft, options_, commons_));
  if (const std::optional<CompiledGraph>& graph = recent_.front().second->graph) {
    commons_.costs.late_kernels += graph->usual().summary().kernels;
    commons_.costs.late_fallback_nodes += graph->usual().summary().fallback_nodes;
  }
  if (recent_.size() > kMostDrafts) recent_.pop_back();
  return recent_.front().second;
}

Outcome Drafts::run(std::vector<NamedTensor> given, const std::optional<Facts>& facts,
                    const RunOptions& options) const {
  std::string path = facts ? path_of(*facts) : "";
  std::shared_ptr<const CompiledDraft> draft = facts ? find(path, [&] { return redraft_(*facts); }) : first_;
  for (;;) {
    const std::vector<const Tensor*> arguments = arguments_for(*draft, given);
    // The host reads the answer to a question.
    RunOptions chosen = options;
    chosen.keeps_outputs_on_device &= !draft->question;
    std::vector<Tensor> results = draft->graph ? draft->graph->run(arguments, chosen) : std::vector<Tensor>();
    if (!draft->question) return {std::move(results), std::move(draft)};
    if (options.is_stopped && options.is_stopped()) fail("the run was stopped");

    if (draft->question->size) results.push_back(evaluate_question(*draft, arguments));
    const Tensor& answer = results.back();
    for (size_t position = 0; position + 1 < results.size(); ++position)
      given.push_back({draft->outputs[position], results[position]});
    append_bytes(path, answer.data(), answer.bytes());
    draft = find(path, [&] { return draft->question->resume(answer); });
  }
}

}  // namespace tenon
