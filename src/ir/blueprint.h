// A model as a front end hands it over: one graph or, where its structure rests on what only a run knows, the means to
// make one then.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace tenon {

/// An input or an output of a model.
struct Port {
  std::string name;
  Type type;  ///< Of the tensor, or of each tensor of a sequence.
  bool has_default = false;
  bool has_rank = true;  ///< If not, the type's shape is empty and says nothing.
  bool is_sequence = false;
  bool is_optional = false;
  /// The elements are strings. A tensor of them is u8, with one more axis that holds each in UTF-8, padded with zeros.
  bool is_text = false;

  /// Whether it is always just one tensor.
  bool is_single() const { return !is_sequence && !is_optional; }
};

/// The port's type in words, such as "f32[2, n]" or "a sequence of i64".
std::string describe(const Port& port);
/// The name of a graph's input for tensor number `position` of the port.
std::string item_name(const Port& port, size_t position);

struct Draft;

/// What must be found out before more of a model can be written as a graph.
struct Question {
  std::string reason;  ///< It names the node or the input.
  /// The answer, if that is a formula of the sizes of the draft's inputs. If not, it is the draft's last output.
  std::optional<Size> size;
  /// The next draft. It is empty where `Facts` are the answer.
  std::function<Draft(const Tensor& answer)> resume;
};

/// The `counts` of an optional that is empty.
constexpr int kAbsent = -1;

/// A graph that gives the model's outputs, or else one that leads to a question. A later draft takes the model's inputs
/// and, by name, the outputs of the first.
struct Draft {
  Graph graph;
  std::optional<Question> question;
  std::vector<int> counts;  ///< Without a question, how many of the graph's outputs make each of the model's.
};

/// What is known of the runs that a draft is for.
struct Facts {
  SymbolValues dims;
  /// For each input that is given and is not a single tensor of a known rank, the rank of each of its tensors.
  std::map<std::string, std::vector<int>> ranks;
  /// Axes of inputs whose size differs from that of the first axis with the same name, and a number for each value.
  std::map<std::pair<std::string, size_t>, int> apart;
  std::set<std::string> replaced;  ///< Inputs whose defaults must not be relied on.
};

/// A file that `tenon build` made, and the weights to open it with if they are not those beside it.
struct Prebuilt {
  std::string path;
  std::string weights;
};

struct Blueprint {
  Blueprint() = default;
  /// A model that is just `graph`.
  Blueprint(Graph graph);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Draft first;
  /// For each state that does not start as zeros, a graph without inputs that gives its first value.
  std::map<std::string, Graph> starts;

  /// Another first draft. It is empty if the front end takes no facts.
  std::function<Draft(const Facts&)> redraft;
  /// If the model is machine code already. The first draft then has only its inputs and requirements.
  std::optional<Prebuilt> prebuilt;
};

}  // namespace tenon
