// The text of one Triton kernel as it grows: its variables, loops and index arithmetic.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/index_map.h"

namespace tenon::triton {

/// Over which lanes of a tile a value varies. Every element and mask has two axes, of which either may be 1, since
/// Triton's interpreter cannot spread a scalar comparison over a tile.
struct Reach {
  int64_t rows = 1;
  int64_t columns = 1;
  size_t depth = 0;              ///< Of the innermost loop that it changes in.
  std::set<std::string> bounds;  ///< The masks outside which it means nothing.

  Reach& operator|=(const Reach& other);
};

/// Some elements of a tensor.
struct Element {
  std::string code;  ///< It needs no brackets.
  Reach reach;
  std::optional<Scalar> constant;
  bool is_zeroed = false;  ///< It is 0 outside its bounds.
};

/// The axis of a tile along which an index runs.
enum class Axis : uint8_t { rows, columns };

/// Neighbouring indices along one axis of a tile.
struct Lanes {
  Size index;
  Reach reach;
};

class KernelText {
 public:
  /// Indices have 64 bits if `is_wide`, and else 32.
  explicit KernelText(bool is_wide) : index_type_(is_wide ? "tl.int64" : "tl.int32") {}

  /// A variable that holds `code`, which has no effect. An equal one that is in scope is used again.
  std::string let(const std::string& code);
  /// A new variable that may be set again.
  std::string variable(std::string_view stem, const std::string& code);
  void line(const std::string& code);

  /// The number of this program, of `count`.
  Size program(const Size& count);
  /// The `width` indices from `start` along an axis of a tile. Those from `extent` on are masked off.
  Lanes lanes(Axis axis, const Size& start, int64_t width, const Size& extent);
  /// An index that `value` holds, which is below `extent` within its bounds.
  Size index(const Element& value, const Size& extent);
  /// Writes a loop over the indices below `extent`, one at a time.
  void for_each(const Size& extent, const std::function<void(const Size& index)>& body);
  /// Writes a loop over them in steps of `width`, unless one step covers them.
  void for_tiles(const Size& extent, int64_t width, const std::function<void(const Size& start)>& body);

  /// The element under `key`, which `make` writes unless it is in scope.
  Element remembered(const std::string& key, const std::function<Element()>& make);
  /// What `make` gives, written before the open loops that are deeper than `depth`.
  Element hoisted(size_t depth, const std::function<Element()>& make);

  /// The code for a size, which needs no brackets.
  std::string size(const Size& size);
  /// The same with two axes, even if it is the same in every lane.
  std::string tile(const Size& size);
  Reach reach_of(std::span<const Size> sizes) const;
  /// The conjunction of the bounds and the other conditions, or nothing if there is none.
  std::string mask(const Reach& reach, std::vector<std::string> conditions = {});
  /// The conditions for `position` to lie in `shape`, but for those that are certain.
  std::vector<std::string> inside(const Position& position, const Shape& shape);

  /// The statements so far.
  const std::string& text() const { return scopes_[0].text; }

 private:
  struct Scope {
    std::string text;
    std::map<std::string, Element> known;
  };

  std::string atom(const Atom& atom);
  void loop(const Size& extent, int64_t step, const std::function<void(const Size&)>& body);
  Size declare(const std::string& name, const Size& extent, Reach reach);

  std::string index_type_;
  std::vector<Scope> scopes_{1};
  std::map<std::string, Reach> indices_;
  int count_ = 0;
};

/// The type that holds elements in a kernel: their own, but int16 for bf16 and uint8 for the small types.
std::string triton_type(DType dtype);
/// A tile that holds `value` everywhere.
std::string filled(Scalar value, const Reach& reach = {});

}  // namespace tenon::triton
