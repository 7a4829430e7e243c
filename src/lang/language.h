// Tenon's own language, from outside: a source file in, a graph or a description out.
// Whatever is wrong with a program is thrown as one `Error` that shows every mistake found, each at its source line.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "ops/custom.h"
#include "support/error.h"

namespace tenon::lang {

/// An `Error` whose message opens with a place in a source file, as editors expect of a compiler.
class SourceError : public Error {
 public:
  using Error::Error;
};

/// The text of a program's files, by their paths from the entry file's folder.
using Sources = std::map<std::string, std::string>;

/// What a user chooses about a program.
struct Options {
  std::string graph;                             ///< Which one to take, if the file has several.
  std::string weights;                           ///< A file of parameters; without one, their initialisers run.
  std::map<std::string, std::string> constants;  ///< New values, as typed, for constants of the entry file.
  uint64_t seed = 0;                             ///< Of the initialisers.
  std::string kv_cache;       ///< One of `cache_type_names()`, or empty for what the `infer` block says.
  CustomOperators operators;  ///< For `extern fn`, and for nodes of an ONNX model.

  // For a program that is not a folder of files.
  std::optional<Sources> sources;                   ///< All that it may import, beside the standard library.
  std::optional<std::vector<NamedTensor>> tensors;  ///< The content of `weights`, which then only names them.
};

/// The types that caches can be stored in.
inline std::vector<std::string> cache_type_names() { return {"f32", "f16", "int8", "int4"}; }

/// An input, an output or a parameter.
struct NamedType {
  std::string name;
  Type type;
};

struct GraphSummary {
  std::string name;  ///< Empty for the flat form.
  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::vector<NamedType> parameters;
  std::vector<Requirement> requirements;
  std::map<std::string, std::string> settings;  ///< Of its `infer` block.
};

struct ProgramSummary {
  std::vector<std::pair<std::string, std::string>> meta;
  std::vector<GraphSummary> graphs;  ///< All of the entry file's, or the one that was asked for.
  Sources imports;                   ///< The files that it imports, without the standard library.
};

/// Whether `path` ends in `.tn` or `.th`, in any letter case.
bool is_source_path(std::string_view path);

/// Checks the program whose entry file is at `path`, and the weights if there are any. No initialiser runs.
ProgramSummary check_file(const std::string& path, const Options& options = {});
/// Checks it likewise, and gives the chosen graph with its parameters as constants.
Graph load_file(const std::string& path, const Options& options = {});

/// The same for an entry file whose content is `text`. Imports are still relative to `path`.
ProgramSummary check_source(const std::string& path, std::string_view text, const Options& options = {});
Graph load_source(const std::string& path, std::string_view text, const Options& options = {});

/// The text of a module of the standard library, such as "std/llama.tn".
std::string_view standard_source(const std::string& name);

/// What the last line of an interactive session stands for.
struct Answer {
  std::string type;            ///< Empty if the line has no value.
  std::string value;           ///< Of a compile-time value.
  std::optional<Graph> graph;  ///< Computes the tensors, if there are any and they were asked for.
};

/// A program that grows by one entry at a time, in which a name may be defined again.
class Session {
 public:
  enum class Want : uint8_t { type, value };

  explicit Session(Options options) : options_(std::move(options)) {}

  /// Whether `entry` has an open bracket, so that more lines must follow.
  static bool is_unfinished(std::string_view entry);
  /// Evaluates `entry` after the earlier ones. It is kept if it is right and is not a bare expression.
  Answer enter(std::string_view entry, Want want);

 private:
  Options options_;
  std::string accepted_;
};

}  // namespace tenon::lang
