// The front end's steps in order: link, resolve, expand until the solver learns no more, and expand with weights.
#pragma once

#include <memory>

#include "lang/expander.h"
#include "lang/language.h"

namespace tenon::lang {

/// A program without mistakes.
class CheckedProgram {
 public:
  enum class Mode : uint8_t { file, interactive };

  /// One way into the program: a graph, or the statements at the top of the entry file.
  struct EntryPoint {
    const Declaration* graph = nullptr;
    Solver solver;
    std::unique_ptr<Expander> expansion;          ///< With stand-ins for the parameters.
    Object last;                                  ///< The value of the last statement at the top.
    std::vector<Diagnostic> deferred;             ///< What keeps it from running.
    std::map<std::string, std::string> settings;  ///< Of its `infer` block.
    std::map<std::string, std::string> train_settings;
    std::vector<DataName> data;  ///< The arrays that only its loss reads.

    std::string name() const { return graph != nullptr ? graph->name.text : ""; }
  };

  /// Throws an `Error` that shows the program's mistakes, if it has any.
  CheckedProgram(const std::string& path, std::string_view text, const Options& options, Mode mode = Mode::file);

  ProgramSummary summarize();
  /// The entry point that the options choose.
  EntryPoint& chosen();
  /// The statements at the top of the entry file.
  EntryPoint& top() { return entry_points_.front(); }
  const Program& program() const { return program_; }
  /// What gives the parameters of `entry` their values. Throws an `Error` if it cannot run.
  Setup filled_setup(const EntryPoint& entry);
  /// The graph of `entry` with its parameters' values. It can be taken once.
  Graph take_graph(EntryPoint& entry);

 private:
  void read_overrides();
  void check_modules();
  void expand(EntryPoint& entry, const Setup& setup);
  void solve(EntryPoint& entry);
  void check_sections();
  std::vector<EntryPoint*> candidates();

  const Options& options_;
  Diagnostics diagnostics_;
  Program program_;
  Setup setup_;
  std::optional<Renaming> renaming_;
  std::deque<EntryPoint> entry_points_;
  std::vector<std::pair<std::string, std::string>> meta_;
};

}  // namespace tenon::lang
