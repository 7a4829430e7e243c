// Writing Python: literals, names and sizes. Users' text enters a script only through this file.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dtype.h"
#include "ir/size.h"

namespace tenon::torch {

using Texts = std::vector<std::string>;

/// A string literal in ASCII. A byte that is not UTF-8 becomes a surrogate, as in Python's file names.
std::string string_literal(std::string_view text);
/// `text` as it can stand in a comment: in ASCII, on one line.
std::string one_line(std::string_view text);
/// The items in round brackets, with a comma after a single one.
std::string tuple(const Texts& items);
/// `code` in brackets, unless an operator or an attribute can be applied to it as it is.
std::string bracketed(const std::string& code);
/// `code` with a long line broken at the arguments of its outermost call, and each line indented to `depth`.
std::string indented(std::string_view code, int depth);

/// The names that `code` refers to, outside its strings, comments and attributes.
std::set<std::string> identifiers_in(std::string_view code);

/// The type that holds elements inside a script: signed for u16, u32 and u64, and u8 for the small types.
DType carrier_of(DType dtype);
/// PyTorch's name for the type, such as "torch.float32". That of a type which it lacks is "torch.uint8".
std::string torch_type(DType dtype);
/// A number that has the value's bits in its carrier.
std::string literal(Scalar value);

/// `size` as a sum of products of what `spell` gives for its atoms, which must need no brackets.
std::string polynomial(const Size& size, const std::function<std::string(const Atom&)>& spell);

/// Hands out identifiers, each once.
class Names {
 public:
  /// Keywords and the built-ins that scripts use are taken from the start.
  Names();
  void reserve(std::string name) { taken_.insert(std::move(name)); }
  /// An identifier that is like `wish`, which may be any text.
  std::string fresh(std::string_view wish);

 private:
  std::set<std::string> taken_;
};

}  // namespace tenon::torch
