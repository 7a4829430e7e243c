// Following a model's drafts, from its first to the one that gives its outputs. Each is compiled when a run first
// reaches it, and the last ones used are kept.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "driver/compiled_graph.h"

namespace tenon {

/// Fixes `dims` in the blueprint's ports and first draft, or throws an `Error` if it lacks one of those sizes
/// or is built already. Whatever compiles a model starts here.
void fix_dims(Blueprint& blueprint, const SymbolValues& dims);

/// A draft that is ready to run.
struct CompiledDraft {
  CompiledDraft(const Draft& draft, const CompileOptions& options, Commons& commons);

  std::vector<Port> inputs;
  std::vector<std::string> outputs;
  std::optional<CompiledGraph> graph;  ///< Unless it has no output.
  std::optional<Question> question;
  std::vector<int> counts;
};

/// The outputs of the last draft of a run, and how many of them make each of the model's.
struct Outcome {
  std::vector<Tensor> tensors;
  std::shared_ptr<const CompiledDraft> draft;
};

class Drafts {
 public:
  Drafts(const Blueprint& blueprint, const CompileOptions& options);

  const CompiledDraft& first() const { return *first_; }
  const Costs& costs() const { return commons_.costs; }

  /// Runs the model on `given`, by the names of a graph's inputs. It starts from the first draft, or from one for
  /// `facts`.
  Outcome run(std::vector<NamedTensor> given, const std::optional<Facts>& facts, const RunOptions& options) const;

 private:
  using Entry = std::pair<std::string, std::shared_ptr<const CompiledDraft>>;

  /// The draft that the facts and answers in `path` lead to, which `make` writes if it is not at hand.
  std::shared_ptr<const CompiledDraft> find(const std::string& path, const std::function<Draft()>& make) const;

  CompileOptions options_;
  mutable Commons commons_;
  std::function<Draft(const Facts&)> redraft_;
  std::shared_ptr<const CompiledDraft> first_;

  mutable std::mutex mutex_;
  mutable std::list<Entry> recent_;  ///< The last used first.
};

}  // namespace tenon
