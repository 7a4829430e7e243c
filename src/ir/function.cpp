#include "ir/function.h"

#include <algorithm>
#include <iterator>

#include "support/error.h"

namespace tenon {
namespace {

constexpr FunctionTraits kTable[] = {
    {"add", 2, Domain::number, 1},
    {"subtract", 2, Domain::number, 1},
    {"multiply", 2, Domain::number, 1},
    {"divide", 2, Domain::number, 4},
    {"remainder", 2, Domain::number, 30},
    {"negate", 1, Domain::number, 1},
    {"abs", 1, Domain::number, 1},
    {"max", 2, Domain::ordered, 1},
    {"min", 2, Domain::ordered, 1},
    {"fma", 3, Domain::floating, 1},
    {"sqrt", 1, Domain::floating, 6},
    {"floor", 1, Domain::floating, 1},
    {"ceil", 1, Domain::floating, 1},
    {"round", 1, Domain::floating, 1},
    {"trunc", 1, Domain::floating, 1},
    {"equal", 2, Domain::ordered, 1},
    {"not_equal", 2, Domain::ordered, 1},
    {"less", 2, Domain::ordered, 1},
    {"less_equal", 2, Domain::ordered, 1},
    {"and", 2, Domain::bits, 1},
    {"or", 2, Domain::bits, 1},
    {"xor", 2, Domain::bits, 1},
    {"not", 1, Domain::bits, 1},
    {"shift_left", 2, Domain::integer, 1},
    {"shift_right", 2, Domain::integer, 1},
    {"select", 3, Domain::any, 1},
    {"cast", 1, Domain::any, 1},
    {"bitcast", 1, Domain::any, 0},
    {"real", 1, Domain::complex, 0},
    {"imaginary", 1, Domain::complex, 0},
    {"complex", 2, Domain::floating, 0},
    {"exp", 1, Domain::floating, 20},
    {"softmax_exp", 1, Domain::floating, 14},
    {"log", 1, Domain::floating, 30},
    {"tanh", 1, Domain::floating, 20},
    {"sigmoid", 1, Domain::floating, 24},
    {"erf", 1, Domain::floating, 20},
    {"sin", 1, Domain::floating, 50},
    {"cos", 1, Domain::floating, 50},
    {"pow", 2, Domain::floating, 100},
};
static_assert(std::size(kTable) == static_cast<int>(Function::pow) + 1);

bool accepts_complex(Function function) {
  using enum Function;
  constexpr Function kDefined[] = {add,  subtract, multiply,  divide, negate, abs,  sqrt,    equal, not_equal, select,
                                   cast, real,     imaginary, exp,    log,    tanh, sigmoid, sin,   cos,       pow};
  return std::ranges::count(kDefined, function) > 0;
}

}  // namespace

const FunctionTraits& traits(Function function) { return kTable[static_cast<int>(function)]; }

bool accepts(Function function, DType dtype) {
  if (is_complex(dtype)) return accepts_complex(function);
  if (is_small(dtype)) return function == Function::select || function == Function::bitcast;
  switch (traits(function).domain) {
    case Domain::any: return true;
    case Domain::ordered: return !is_half(dtype);
    case Domain::number: return !is_half(dtype) && dtype != DType::boolean;
    case Domain::floating: return is_float(dtype) && !is_half(dtype);
    case Domain::complex: return false;
    case Domain::integer: return is_integer(dtype);
    case Domain::bits: return is_integer(dtype) || dtype == DType::boolean;
  }
  return false;
}

bool is_comparison(Function function) { return function >= Function::equal && function <= Function::less_equal; }

bool has_formula(Function function) { return function >= Function::exp; }

Scalar identity_of(Function function, DType dtype) {
  switch (function) {
    case Function::add: return Scalar::of(dtype, 0);
    case Function::multiply: return Scalar::of(dtype, 1);
    case Function::max: return Scalar::lowest(dtype);
    case Function::min: return Scalar::highest(dtype);
    default: unreachable("only add, multiply, max and min combine elements");
  }
}

}  // namespace tenon
