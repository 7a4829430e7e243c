#include "onnx/drafting.h"

#include <algorithm>
#include <unordered_set>

#include "onnx/handover.h"
#include "onnx/importer.h"
#include "onnx/inputs.h"
#include "onnx/plain_sizes.h"
#include "ops/hints.h"
#include "support/error.h"

namespace tenon::onnx {
namespace {

using File = std::shared_ptr<ModelFile>;

template <typename Work>
auto naming_file(const File& file, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", file->name, error.what());
  }
}

Draft draft_again(const File& file, const Facts& facts, const Answers& answers);

/// The names that a node reads, itself or in its subgraphs.
std::vector<std::string_view> names_read(const NodeProto& node) {
  std::vector<std::string_view> names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  return names;
}

/// One import. First come the nodes that need no answer and depend on none that does, then the others.
class Drafter {
 public:
  Drafter(const File& file, const Facts& facts, const Answers& answers)
      : file_(file),
        main_(file->proto.graph),
        facts_(facts),
        answers_(answers),
        importer_(file->proto, file->storage, file->custom, graph_) {
    scope_.opsets = &file->proto.opsets;
  }

  Blueprint run(bool has_facts) && {
    importer_.check_operators();
    declare_inputs();
    declare_outputs();
    const auto open =
        std::ranges::find_if(result_.inputs, [](const Port& port) { return !port.has_rank || !port.is_single(); });
    if (open != result_.inputs.end() && !has_facts) {
      const char* unknown = open->is_optional   ? "whether it is given"
                            : open->is_sequence ? "its length"
                                                : "its number of axes";
      result_.first.question = {fmt::format("input '{}': {} is known only at run time", open->name, unknown)};
      return std::move(result_);
    }
    for (size_t position = 0; position < result_.inputs.size(); ++position) add_input(position);
    importer_.define_initializers(main_, scope_);
    for (const TensorProto& initializer : main_.initializers) name_weight(initializer.name);
    const std::vector<const NodeProto*> waiting = import_head();
    if (waiting.empty()) {
      if (open != result_.inputs.end()) require_declared_strings();
      add_outputs();
      name_values();
      result_.first.graph = with_plain_sizes(graph_);
      refine_outputs();
    } else {
      import_tail(waiting);
    }
    return std::move(result_);
  }

 private:
  void declare_inputs() {
    std::unordered_map<std::string_view, const TensorProto*> initializers;
    for (const TensorProto& initializer : main_.initializers) initializers[initializer.name] = &initializer;
    std::unordered_set<std::string_view> seen;
    for (const ValueInfoProto& input : main_.inputs) {
      const auto initializer = initializers.find(input.name);
      // Before version 4, every initializer had to be listed as an input.
      if (initializer != initializers.end() && file_->proto.ir_version < 4) continue;
      with_origin(graph_, {fmt::format("input '{}'", input.name)}, [&] {
        if (!seen.insert(input.name).second) fail("it is listed twice");
        std::optional<Tensor>& value = defaults_.emplace_back();
        if (initializer != initializers.end()) value = file_->storage.read(*initializer->second);
        if (value && (input.data_type == kStringType) != (initializer->second->data_type == kStringType))
          fail("either it and its initializer must both hold strings, or neither");
        result_.inputs.push_back(types_.port_of(input, value));
        names_.push_back(input.name);
      });
    }
  }

  /// What is declared of an output is only a hint, and stands until a draft knows better.
  void declare_outputs() {
    if (main_.outputs.empty()) fail("its graph has no outputs");
    InputTypes types(main_.inputs);
    std::unordered_set<std::string_view> seen;
    for (const ValueInfoProto& output : main_.outputs) {
      if (!seen.insert(output.name).second) continue;
      try {
        result_.outputs.push_back(types.port_of(output));
      } catch (const Error&) {
        result_.outputs.push_back({.name = std::string(output.name), .has_rank = false});
      }
    }
  }

  void add_input(size_t position) {
    const Port& port = result_.inputs[position];
    const auto ranks = facts_.ranks.find(port.name);
    Datum& datum = scope_.values[names_[position]];
    if (!port.is_single() && ranks == facts_.ranks.end()) return;
    with_origin(graph_, {fmt::format("input '{}'", port.name)}, [&] {
      Sequence items;
      for (size_t item = 0; item < (port.is_sequence ? ranks->second.size() : 1); ++item) {
        const std::string name = item_name(port, item);
        Type type = port.has_rank ? port.type : types_.free_type(name, port.type.dtype, ranks->second[item]);
        if (port.is_text && port.has_rank) type.shape.push_back(types_.unnamed(name, type.shape.size()));
        if (port.is_text && type.shape.empty()) fail("it must hold strings");
        for (size_t axis = 0; axis < type.shape.size(); ++axis) {
          Size& size = type.shape[axis] = substitute(type.shape[axis], facts_.dims);
          if (const auto apart = facts_.apart.find({port.name, axis}); apart != facts_.apart.end())
            size = Size::symbol(fmt::format("{} (other {})", to_string(size), apart->second));
        }
        items.push_back(
            {&graph_, graph_.add_input(name, std::move(type),
                                       facts_.replaced.contains(port.name) ? std::nullopt : defaults_[position])});
      }
      datum = port.is_sequence ? Datum(items) : port.is_text ? Datum(Text{items[0]}) : items[0];
    });
  }

  /// Gives the nodes that must wait.
  std::vector<const NodeProto*> import_head() {
    std::vector<const NodeProto*> waiting;
    std::unordered_set<std::string_view> unknown;
    const auto is_unknown = [&](std::string_view name) { return !name.empty() && unknown.contains(name); };
    for (const NodeProto& node : main_.nodes) {
      if ((unknown.empty() || std::ranges::none_of(names_read(node), is_unknown)) && try_import(node)) continue;
      waiting.push_back(&node);
      unknown.insert(node.outputs.begin(), node.outputs.end());
    }
    return waiting;
  }

  bool try_import(const NodeProto& node) {
    const NodeId first{graph_.size()};
    const size_t requirements = graph_.requirements().size();
    try {
      importer_.import_node(node, scope_);
      return true;
    } catch (const Unanswered&) {
      graph_.retire(first, requirements);
      return false;
    }
  }

  std::set<NodeId> needed_by(const std::vector<const NodeProto*>& nodes) const {
    std::set<NodeId> needed;
    const auto need = [&](std::string_view name) {
      const auto found = scope_.values.find(name);
      if (found == scope_.values.end()) return;
      for (const Value& value : tensors_in(found->second)) needed.insert(value.id);
    };
    for (const NodeProto* node : nodes) std::ranges::for_each(names_read(*node), need);
    for (const ValueInfoProto& output : main_.outputs) need(output.name);
    return needed;
  }

  void import_tail(const std::vector<const NodeProto*>& nodes) {
    const Handover handover(graph_, needed_by(nodes));
    const bool is_first = answers_.empty();
    if (is_first) handover.give(graph_);
    importer_.knowledge().set_answers(answers_);
    try {
      for (const NodeProto* node : nodes) importer_.import_node(*node, scope_);
      require_declared_strings();
      add_outputs();
    } catch (const Unanswered& unanswered) {
      ask(unanswered, is_first ? unanswered.subject.size : handover.renamed(unanswered.subject.size));
    }
    name_values();
    result_.first.graph = with_plain_sizes(is_first ? graph_ : handover.take(graph_));
  }

  /// `formula` is the subject's size in the terms of the draft.
  void ask(const Unanswered& unanswered, const Size& formula) {
    const Subject& subject = unanswered.subject;
    Question& question = result_.first.question.emplace(Question{unanswered.reason});
    const auto may_hide_sizes = [&](const Input& input) {
      return input.default_value && !static_extents(graph_[input.node].shape());
    };
    if (subject.node.valid() || depends_on_data(formula) || std::ranges::any_of(graph_.inputs(), may_hide_sizes)) {
      graph_.add_output("answer", subject.node.valid() ? subject.node : size_value(graph_, subject.size).id);
    } else {
      question.size = formula;
    }
    question.resume = [file = file_, facts = facts_, answers = answers_, subject](const Tensor& answer) {
      Answers more = answers;
      more.emplace_back(subject, answer);
      return draft_again(file, facts, more);
    };
  }

  /// Where the first draft does not give the outputs, the caller reads them as they are declared.
  void require_declared_strings() const {
    for (const Port& port : result_.outputs) {
      const Datum& datum = look_up(port.name, scope_);
      if (datum.index() != 0 && std::holds_alternative<Text>(datum) != port.is_text)
        fail("output '{}' is {}, and must be declared so", port.name, describe(datum));
    }
  }

  void add_outputs() {
    for (const Port& port : result_.outputs) {
      const Datum& datum = look_up(port.name, scope_);
      const Sequence items = tensors_in(datum);
      result_.first.counts.push_back(datum.index() == 0 ? kAbsent : static_cast<int>(items.size()));
      for (size_t item = 0; item < items.size(); ++item) graph_.add_output(item_name(port, item), items[item].id);
    }
  }

  /// Hides the weight's value from the importer, which folds small floats, if it must not be relied on.
  void name_weight(std::string_view name) {
    Value* weight = std::get_if<Value>(&scope_.values.at(name));
    if (weight == nullptr || weight->node().op == Op::input || !is_float(weight->dtype())) return;
    if (facts_.replaced.contains(std::string(name))) {
      const Hinted hinted(graph_, {.preserve = true});
      *weight = marked(*weight);
    }
    graph_.names.push_back({std::string(name), weight->id});
  }

  void name_values() {
    for (const NodeProto& node : main_.nodes) {
      for (const std::string_view name : node.outputs) {
        const auto found = scope_.values.find(name);
        const Value* value = found != scope_.values.end() ? std::get_if<Value>(&found->second) : nullptr;
        if (value != nullptr) graph_.names.push_back({std::string(name), value->id});
      }
    }
  }

  void refine_outputs() {
    const Graph& graph = result_.first.graph;
    const Output* next = graph.outputs().data();
    for (Port& port : result_.outputs) {
      const Datum& datum = look_up(port.name, scope_);
      port.is_sequence = datum.index() == 0 ? port.is_sequence : std::holds_alternative<Sequence>(datum);
      port.is_optional |= datum.index() == 0;
      if (tensors_in(datum).empty()) continue;
      port.has_rank = !port.is_sequence;
      port.type = port.is_sequence ? Type{graph[next->node].type.dtype} : graph[next->node].type;
      port.is_text = std::holds_alternative<Text>(datum);
      if (port.is_text) port.type.shape.pop_back();
      next += tensors_in(datum).size();
    }
  }

  const File& file_;
  const GraphProto& main_;
  const Facts& facts_;
  const Answers& answers_;
  Graph graph_;
  Importer importer_;
  Scope scope_;
  InputTypes types_{main_.inputs};
  // For each input.
  std::vector<std::string_view> names_;
  std::vector<std::optional<Tensor>> defaults_;
  Blueprint result_;
};

Draft draft_again(const File& file, const Facts& facts, const Answers& answers) {
  return naming_file(file, [&] {
    if (!file->storage.is_intact()) fail("these inputs need more of the model compiled, but its file has changed");
    return Drafter(file, facts, answers).run(/*has_facts=*/true).first;
  });
}

}  // namespace

Blueprint blueprint_of(const File& file) {
  Blueprint blueprint = naming_file(file, [&] { return Drafter(file, {}, {}).run(/*has_facts=*/false); });

  blueprint.redraft = [file](const Facts& facts) { return draft_again(file, facts, {}); };
  return blueprint;
}

}  // namespace tenon::onnx
