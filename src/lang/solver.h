// Deciding whether sizes that must be equal can be, and learning the unknown sizes of inputs from them.
//
// A named size stands for any value, so it conflicts with every other. A `?` stands for whatever fits. What is learnt
// about one takes effect when the graph is expanded again.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/size.h"
#include "lang/diagnostics.h"

namespace tenon::lang {

class Solver {
 public:
  /// The size of `input` along `axis`, which its type leaves open: what has been learnt, or else a symbol.
  Size unknown(const std::string& input, int axis);

  /// Whether the two may be equal. If an unknown has just one value that makes them so, that is learnt at `place`.
  bool admits(const Size& left, const Size& right, Span place);
  /// Lets the two meet from now on, since the program asserts that they are equal.
  void assume(const Size& left, const Size& right);
  /// Whether anything has been learnt since this was last asked.
  bool take_news();
  /// Where unknowns were found to be one of the two sizes.
  std::vector<Note> explain(const Size& left, const Size& right) const;

  bool learns = true;
  std::set<uint64_t> assumed;  ///< The differences that `assume` has taken to be 0.

 private:
  struct Fact {
    Size value;
    Note reason;
  };

  Size resolve(Size size) const;
  bool learn(const Size& difference, Span place);

  std::map<std::string, std::string> unknowns_;  ///< Each symbol, and how a message calls it.
  std::map<std::string, Fact> facts_;
  std::vector<std::string> news_;  ///< In the order of learning.
};

}  // namespace tenon::lang
