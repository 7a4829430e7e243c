#include "lang/checker.h"

#include <algorithm>

#include <set>
#include "ir/state.h"
#include "lang/resolve.h"
#include "lang/sections.h"
#include "lang/states.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

/// After this many expansions of one graph, what is still unknown is left to checks at run time.
constexpr int kMaxExpansions = 8;

/// The names of the parameters that a product sums over the first axis of.
std::set<std::string> right_operands(const Graph& graph, const std::vector<Parameter>& parameters) {
  std::set<NodeId> multiplied;
  for (int32_t index = 0; index < graph.size(); ++index) {
    if (graph[{index}].op == Op::contract) multiplied.insert(graph[{index}].operands[1]);
  }
  std::set<std::string> names;
  for (const Parameter& parameter : parameters) {
    if (parameter.extents.size() == 2 && multiplied.contains(parameter.node)) names.insert(parameter.name);
  }
  return names;
}

GraphSummary summary_of(const CheckedProgram::EntryPoint& entry) {
  const Builder& builder = entry.expansion->builder;
  GraphSummary summary{.name = entry.name(), .settings = entry.settings};
  for (const Input& input : builder.graph.inputs()) {
    if (!is_state(input.name)) summary.inputs.push_back({input.name, builder.graph[input.node].type});
  }
  for (const Output& output : builder.outputs)
    summary.outputs.push_back({output.name, builder.graph[output.node].type});
  for (const Parameter& parameter : entry.expansion->parameters) {
    summary.parameters.push_back({parameter.name, {parameter.dtype, shape_of(parameter.extents)}});
  }
  summary.requirements = builder.located_requirements();
  return summary;
}

/// The names of the module's declarations of one kind.
std::vector<std::string_view> names_of(const Module& module, Declaration::Kind kind) {
  std::vector<std::string_view> names;
  for (const Declaration& declaration : module.syntax.declarations) {
    if (declaration.kind == kind) names.emplace_back(declaration.name.text);
  }
  return names;
}

/// Makes the tensors in the value of an interactive line the outputs.
void expose(Builder& builder, const Object& value) {
  const List* list = value.get<List>();
  const std::span<const Object> items = list != nullptr ? std::span(list->items()) : std::span(&value, 1);
  const auto needs_run = [](const Object& item) { return item.is<Value>() || item.is<Real>() || item.is<Condition>(); };
  builder.outputs.clear();
  if (std::ranges::none_of(items, needs_run)) return;
  for (size_t at = 0; at < items.size(); ++at) {
    const std::optional<DType> dtype = natural_dtype(items[at]);
    if (dtype) builder.outputs.push_back({std::to_string(at), to_tensor(builder.graph, items[at], *dtype).id});
  }
}

}  // namespace

CheckedProgram::CheckedProgram(const std::string& path, std::string_view text, const Options& options, Mode mode)
    : options_(options), program_{.interactive = mode == Mode::interactive} {
  if (options.sources) program_.sources = &*options.sources;
  program_.operators = options.operators;
  diagnostics_.collect([&] {
    link(program_, path, text, diagnostics_);
    resolve(program_, diagnostics_);
    renaming_.emplace(program_.entry(), diagnostics_);
    read_overrides();
    check_modules();
    entry_points_.emplace_back();
    for (const Declaration& declaration : program_.entry().syntax.declarations) {
      const bool is_graph = declaration.kind == Declaration::Kind::graph && !declaration.broken;
      if (is_graph && !program_.recursive.contains(&declaration)) entry_points_.push_back({&declaration});
    }
    for (EntryPoint& entry : entry_points_) solve(entry);
    check_sections();
  });
}

void CheckedProgram::read_overrides() {
  const Module& entry = program_.entry();
  for (const auto& [name, value] : options_.constants) {
    const Declaration* declaration = entry.find(name);
    if (declaration != nullptr && declaration->kind == Declaration::Kind::constant) {
      setup_.overrides[declaration] = value;
    } else if (diagnostics_.empty() && !program_.interactive) {
      const std::vector<std::string_view> names = names_of(entry, Declaration::Kind::constant);
      fail("{} has no constant '{}' to set; it has {}", entry.file->path(), name,
           names.empty() ? "none" : join(names, ", "));
    }
  }
}

/// Evaluates every constant, used or not, and the assertions at the top of the imported files.
void CheckedProgram::check_modules() {
  Solver solver;
  Expander expander(program_, setup_, solver, diagnostics_);
  for (const Module& module : program_.modules) {
    for (const Declaration& declaration : module.syntax.declarations) {
      if (declaration.kind == Declaration::Kind::constant) expander.constant({&module, &declaration});
    }
    if (&module != &program_.entry()) expander.expand_top(module);
  }
}

void CheckedProgram::expand(EntryPoint& entry, const Setup& setup) {
  entry.expansion = std::make_unique<Expander>(program_, setup, entry.solver, diagnostics_);
  if (entry.graph != nullptr) return entry.expansion->expand_graph(*entry.graph);
  entry.last = entry.expansion->expand_top(program_.entry());
  if (program_.interactive) expose(entry.expansion->builder, entry.last);
}

void CheckedProgram::solve(EntryPoint& entry) {
  const Diagnostics before = diagnostics_;
  int expansions = 0;
  do {
    diagnostics_ = before;
    entry.solver.learns = ++expansions < kMaxExpansions;
    expand(entry, setup_);
  } while (entry.solver.take_news());
  entry.solver.learns = false;
  entry.deferred = entry.expansion->builder.deferred();
}

/// The blocks of an imported file are about its use as an entry file, and count only then.
void CheckedProgram::check_sections() {
  const Module& module = program_.entry();
  std::map<std::string, Span> seen;
  for (const Section& section : module.syntax.sections) {
    const auto& [keyword, place] = section.keyword;
    if (keyword == "rename") continue;
    const auto [first, is_new] = seen.emplace(keyword + " " + section.graph.text, place);
    const auto entry = std::ranges::find(entry_points_, section.graph.text, &EntryPoint::name);
    const Declaration* named = module.find(section.graph.text);
    if (!is_new) {
      diagnostics_.report(
          error_at(place, "this '{}' block is the second", keyword).note(first->second, "the first is here"));
    } else if (keyword == "meta") {
      meta_ = read_meta(section, module, *top().expansion);
    } else if (entry != entry_points_.end()) {
      // A loss adds nodes and requirements that a run of the graph must not have.
      EntryPoint trial{entry->graph, entry->solver};
      expand(trial, setup_);
      const auto settings = check_settings(section, program_, *trial.expansion);
      if (keyword == "train") {
        entry->train_settings = settings;
        entry->data = trial.expansion->data;
        continue;
      }
      entry->settings = settings;
      entry->deferred = trial.expansion->builder.deferred();
    } else if (named == nullptr || named->kind != Declaration::Kind::graph) {
      diagnostics_.report(error_at(section.graph.span, "this file has no graph '{}'", section.graph.text)
                              .detail(suggestion(section.graph.text, names_of(module, Declaration::Kind::graph))));
    }
  }
}

/// The entry points that the options leave open.
std::vector<CheckedProgram::EntryPoint*> CheckedProgram::candidates() {
  const Module& module = program_.entry();
  const Builder& flat = top().expansion->builder;
  if (!flat.graph.inputs().empty() && flat.outputs.empty()) {
    diagnostics_.collect([&] {
      diagnostics_.report(error_at(module.syntax.top.statements.back().focus, "the program has an Input but no Output")
                              .detail("end it with a line such as 'Result = Output(x)'"));
    });
  }
  std::vector<EntryPoint*> found;
  for (EntryPoint& entry : entry_points_) {
    const bool exists = entry.graph != nullptr || !flat.outputs.empty();
    if (exists && (options_.graph.empty() || entry.name() == options_.graph)) found.push_back(&entry);
  }
  if (found.empty() && !options_.graph.empty()) {
    const std::vector<std::string_view> names = names_of(module, Declaration::Kind::graph);
    fail("{} has no graph '{}'; it has {}", module.file->path(), options_.graph,
         names.empty() ? "none" : join(names, ", "));
  }
  return found;
}

CheckedProgram::EntryPoint& CheckedProgram::chosen() {
  const std::vector<EntryPoint*> found = candidates();
  const std::string path = program_.entry().file->path();
  if (found.empty()) fail("{} has nothing to run: it needs a 'graph', or an Output", path);
  if (found.size() == 1 || found[0]->graph == nullptr) return *found[0];
  fail("{} has several graphs, so one must be chosen (--graph NAME): {}", path,
       join(found, ", ", [](const EntryPoint* entry) { return entry->name(); }));
}

ProgramSummary CheckedProgram::summarize() {
  ProgramSummary summary{.meta = meta_, .imports = program_.imports};
  for (const EntryPoint* entry : candidates()) {
    if (!options_.weights.empty()) load_weights(options_, entry->expansion->parameters, *renaming_);
    summary.graphs.push_back(summary_of(*entry));
  }
  return summary;
}

Setup CheckedProgram::filled_setup(const EntryPoint& entry) {
  diagnostics_.collect([&] {
    for (const Diagnostic& diagnostic : entry.deferred) diagnostics_.report(diagnostic);
  });
  Setup setup{setup_.overrides};
  setup.right_operands = right_operands(entry.expansion->builder.graph, entry.expansion->parameters);
  if (options_.weights.empty()) {
    setup.seed = options_.seed;
  } else {
    setup.weights = load_weights(options_, entry.expansion->parameters, *renaming_);
  }
  return setup;
}

Graph CheckedProgram::take_graph(EntryPoint& entry) {
  const Setup setup = filled_setup(entry);
  if (!entry.expansion->parameters.empty()) diagnostics_.collect([&] { expand(entry, setup); });
  const auto setting = [&](const std::string& name, const char* fallback = "f32") {
    return entry.settings.contains(name) ? entry.settings.at(name) : fallback;
  };
  const std::string cache_type = options_.kv_cache.empty() ? setting("kv_cache") : options_.kv_cache;
  if (std::ranges::count(cache_type_names(), cache_type) == 0)
    fail("unknown type of cache '{}'; it can be {}", cache_type, enumerate(cache_type_names(), "or"));
  StateTypes types{cache_type};
  for (const State& state : entry.expansion->builder.states) {
    if (!state.storage.empty()) types.declared[state.name] = state.storage;
  }
  Graph graph = settle_states(std::move(std::exchange(entry.expansion, nullptr)->builder).finish(), types);
  graph.precision = setting("precision");
  graph.quantize = setting("quantize", "none");
  return graph;
}

}  // namespace tenon::lang
