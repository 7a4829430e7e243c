// The gradient of each primitive, and of the composites that have a better one than their definition's.
#pragma once

#include "autodiff/gradient.h"

namespace tenon::autodiff {

/// The backward pass, as a rule sees it.
class Backward {
 public:
  /// Whether `x` leads to a value whose gradient is asked for.
  virtual bool wants(Value x) const = 0;
  /// Adds to the gradient of `x`, which must want it.
  virtual void add(Value x, Value gradient) = 0;
  /// The forward value `x`, or an equal one that is computed again so that `x` need not be kept.
  virtual Value saved(Value x) = 0;

  /// Adds what `gradient()` gives if `x` wants it.
  template <typename Make>
  void give(Value x, const Make& gradient) {
    if (wants(x)) add(x, gradient());
  }

 protected:
  ~Backward() = default;
};

/// Zeros in the type of `like`.
Value zeros_like(Value like);
/// `x`, which has the sizes `shape` at run time, under their names.
Value with_shape(Value x, const Shape& shape);
/// Whether `inner` was written by the same operation as `outer`, and so may be differentiated together with it.
bool is_part_of(Value inner, Value outer);

/// The gradient for an operand of the map `y`, unless it is zero. `g` is the gradient of `y`, here and below.
std::optional<Value> map_gradient(Backward& backward, Value y, Value g, size_t position);

void broadcast_rule(Backward& backward, Value y, Value g);
void transpose_rule(Backward& backward, Value y, Value g);
void slice_rule(Backward& backward, Value y, Value g);
void pad_rule(Backward& backward, Value y, Value g);
void window_rule(Backward& backward, Value y, Value g);
void concat_rule(Backward& backward, Value y, Value g);

void reduce_rule(Backward& backward, Value y, Value g);
void scan_rule(Backward& backward, Value y, Value g);
void contract_rule(Backward& backward, Value y, Value g);
void gather_rule(Backward& backward, Value y, Value g);
void scatter_rule(Backward& backward, Value y, Value g);

void call_rule(Backward& backward, Value y, Value g);
void attention_rule(Backward& backward, Value y, Value g);

/// The gradient of each result of a branch or a loop, where it has one.
using Seeds = std::vector<std::optional<Value>>;
void branch_rule(Backward& backward, Value control, const Seeds& seeds);
void loop_rule(Backward& backward, Value control, const Seeds& seeds);

}  // namespace tenon::autodiff
