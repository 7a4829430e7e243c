#include "driver/feeds.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "ir/complex.h"
#include "opt/specialize.h"
#include "support/error.h"

namespace tenon {
namespace {

constexpr int64_t kDefaultSize = 32;
constexpr int64_t kLargestGuess = 4096;

template <typename From, typename To>
void convert_all(const Tensor& from, Tensor& to) {
  const std::byte* source = from.data();
  To* destination = reinterpret_cast<To*>(to.mutable_data());
  for (int64_t position = 0, count = from.count(); position < count; ++position) {
    From value;
    std::memcpy(&value, source + position * sizeof value, sizeof value);
    destination[position] = static_cast<To>(value);
  }
}

bool is_negative(Scalar value) { return value.to_double() < 0; }
bool has_fractions(DType dtype) { return is_float(dtype) || (is_small(dtype) && encoding_of(dtype).is_float()); }

Scalar convert_element(const Port& port, Scalar value, int64_t position) {
  const DType wanted = port.type.dtype;
  if (has_fractions(wanted)) return Scalar::of(wanted, value.to_double());
  const Scalar converted = Scalar::of_integer(wanted, value.to_integer());
  if (converted.to_integer() != value.to_integer() || is_negative(converted) != is_negative(value)) {
    fail("input '{}' must be {}, but element {} of the {} array is {}, which does not fit", port.name, name_of(wanted),
         position, name_of(value.dtype), to_string(value));
  }
  return converted;
}

Tensor complex_feed(const Port& port, const Tensor& tensor) {
  const Tensor parts = convert_feed({port.name, {part_type(port.type.dtype)}}, as_pairs(tensor));
  if (is_complex(tensor.dtype())) return parts.part(0, port.type.dtype, tensor.extents());
  const Tensor result = Tensor::allocate(port.type.dtype, tensor.extents());
  Tensor pairs = as_pairs(result);
  for (int64_t position = 0, count = parts.count(); position < count; ++position) {
    pairs.set(2 * position, parts.at(position));
    pairs.set(2 * position + 1, {parts.dtype(), 0});
  }
  return result;
}

const std::string* symbol_name(const Size& size) {
  const Atom* atom = size.atom();
  return atom != nullptr && atom->kind == Atom::Kind::symbol ? &atom->name : nullptr;
}

std::set<std::string> symbols_in(std::span<const Size> sizes) {
  std::set<std::string> names;
  for (const Size& size : sizes) {
    any_atom(size, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::symbol) names.insert(atom.name);
      return false;
    });
  }
  return names;
}

/// A mask usually has the shape of what it masks, even where an exporter has named its sizes anew.
void copy_given_sizes(const Shape& from, const Shape& to, const SymbolValues& given, SymbolValues& sizes) {
  if (from.size() != to.size()) return;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const std::string* source = symbol_name(from[axis]);
    const std::string* name = symbol_name(to[axis]);
    if (source != nullptr && name != nullptr && given.contains(*source)) sizes.emplace(*name, given.at(*source));
  }
}

SymbolValues default_sizes(std::span<const Port> ports, const SymbolValues& given) {
  SymbolValues sizes = given;
  for (const Port& from : ports) {
    for (const Port& to : ports) copy_given_sizes(from.type.shape, to.type.shape, given, sizes);
  }
  for (const Port& port : ports) {
    const std::string* batch = port.type.rank() > 1 ? symbol_name(port.type.shape[0]) : nullptr;
    if (batch != nullptr) sizes.emplace(*batch, 1);
  }
  for (const std::string& name : size_names(ports)) sizes.emplace(name, kDefaultSize);
  return sizes;
}

bool is_broken(const Requirement& requirement, const SymbolValues& sizes) {
  return holds({substitute(requirement.left, sizes), requirement.relation, substitute(requirement.right, sizes)}) ==
         Truth::no;
}

/// Chooses the sizes that the user has left open.
class SizeChooser {
 public:
  SizeChooser(const Graph& graph, std::span<const Port> inputs, const SymbolValues& given)
      : requirements_(graph.requirements()), given_(given), sizes_(default_sizes(inputs, given)) {
    // Exporters name one size anew for each input. Such names follow the one that is given, if any.
    std::map<std::string, std::vector<std::string>> groups;
    for (const auto& [name, size] : symbols_that_meet(graph)) {
      if (const std::string* leader = symbol_name(size)) {
        groups[*leader].push_back(name);
      } else if (!given.contains(name)) {
        derived_[name] = size;
      }
    }
    for (auto& [leader, names] : groups) {
      names.push_back(leader);
      const auto chosen = std::ranges::find_if(names, [&](const std::string& name) { return given.contains(name); });
      for (const std::string& name : names) {
        if (!given.contains(name)) leaders_[name] = chosen == names.end() ? leader : *chosen;
      }
    }
    follow_leaders(sizes_);
  }

  /// Exporters also leave sizes open that the weights fix, such as an image's channels, height and width.
  SymbolValues choose() && {
    for (size_t count = 1; count <= requirements_.size(); ++count) {
      const std::span<const Requirement> so_far = requirements_.first(count);
      if (!is_broken(so_far.back(), sizes_)) continue;
      const std::vector<std::string> open = open_names(so_far.back());
      bool met = !open.empty() && meet_last(so_far, open);
      for (const std::string& name : open) met = met || meet_last(so_far, {&name, 1});
      if (!met) break;  // The run will say which requirement fails.
    }
    return std::move(sizes_);
  }

 private:
  void follow_leaders(SymbolValues& sizes) const {
    for (const auto& [name, leader] : leaders_) sizes[name] = sizes.at(leader);
    for (const auto& [name, size] : derived_) sizes[name] = substitute(size, sizes).constant().value_or(kDefaultSize);
  }

  std::vector<std::string> open_names(const Requirement& requirement) const {
    std::vector<std::string> names;
    for (const std::string& symbol : symbols_in(Shape{requirement.left, requirement.right})) {
      const std::string& name = leaders_.contains(symbol) ? leaders_.at(symbol) : symbol;
      if (!given_.contains(name)) names.push_back(name);
    }
    return names;
  }

  /// Gives `names` the least common value that meets the last of `requirements` and breaks none of the others.
  bool meet_last(std::span<const Requirement> requirements, std::span<const std::string> names) {
    SymbolValues trial = sizes_;
    const auto breaks = [&](const Requirement& requirement) { return is_broken(requirement, trial); };
    for (int64_t value = 1; value <= kLargestGuess; ++value) {
      for (const std::string& name : names) trial[name] = value;
      follow_leaders(trial);
      if (breaks(requirements.back()) || std::ranges::any_of(requirements, breaks)) continue;
      sizes_ = trial;
      return true;
    }
    return false;
  }

  std::span<const Requirement> requirements_;
  const SymbolValues& given_;
  SymbolValues sizes_;
  std::map<std::string, std::string> leaders_;
  std::map<std::string, Size> derived_;  ///< Sizes that are formulas of others, as a mask's is of the past and the new.
};

/// By Box and Muller's method, since the standard library's distributions differ between implementations.
double normal(std::mt19937_64& random) {
  const auto uniform = [&] { return std::ldexp(static_cast<double>((random() >> 11) + 1), -53); };
  const double radius = std::sqrt(-2 * std::log(uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

}  // namespace

Tensor convert_feed(const Port& port, Tensor tensor) {
  const DType given = tensor.dtype();
  const DType wanted = port.type.dtype;
  if (given == wanted) return tensor;
  if (is_complex(wanted)) return complex_feed(port, tensor);
  if (is_complex(given)) {
    fail("input '{}' must be {}, but got {}; complex numbers are not converted to real ones", port.name,
         to_string(port.type), describe(given, tensor.extents()));
  }
  if (has_fractions(given) && !has_fractions(wanted)) {
    fail("input '{}' must be {}, but got {}; floats are not converted to {}", port.name, to_string(port.type),
         describe(given, tensor.extents()), wanted == DType::boolean ? "bools" : "integers");
  }
  Tensor result = Tensor::allocate(wanted, tensor.extents());
  // The mismatches that users meet on every call get loops that vectorise.
  if (given == DType::f64 && wanted == DType::f32) {
    convert_all<double, float>(tensor, result);
  } else if (given == DType::u8 && wanted == DType::f32) {
    convert_all<uint8_t, float>(tensor, result);
  } else if (given == DType::i32 && wanted == DType::i64) {
    convert_all<int32_t, int64_t>(tensor, result);
  } else {
    for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
      result.set(position, convert_element(port, tensor.at(position), position));
    }
  }
  return result;
}

std::vector<NamedTensor> random_feeds(const Blueprint& model, const RandomFeedOptions& options) {
  const SymbolValues sizes = SizeChooser(model.first.graph, model.inputs, options.dims).choose();
  std::mt19937_64 random(options.seed);
  std::vector<NamedTensor> feeds;
  for (const Port& port : model.inputs) {
    if (port.has_default || port.is_optional) continue;
    if (!port.has_rank || port.is_text)
      fail("input '{}' is {}, which cannot be made at random", port.name, describe(port));
    feeds.push_back({port.name, Tensor::allocate(port.type.dtype, evaluate(port.type.shape, sizes))});
    Tensor tensor = as_pairs(feeds.back().tensor);
    const DType dtype = tensor.dtype();
    for (int64_t position = 0, count = tensor.count(); position < count; ++position) {
      tensor.set(position, is_float(dtype) ? Scalar::of(dtype, normal(random)) : Scalar{dtype, random() >> 63});
    }
  }
  return feeds;
}

std::set<std::string> size_names(std::span<const Port> ports) {
  std::set<std::string> names;
  for (const Port& port : ports) names.merge(symbols_in(port.type.shape));
  return names;
}

SymbolValues sizes_in_feeds(std::span<const Port> ports, std::span<const NamedTensor> feeds) {
  SymbolValues sizes;
  for (const auto& [name, tensor] : feeds) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end() || port->type.shape.size() != tensor.extents().size()) continue;
    for (int axis = 0; axis < port->type.rank(); ++axis) {
      if (const std::string* symbol = symbol_name(port->type.shape[axis])) {
        sizes.emplace(*symbol, tensor.extents()[axis]);
      }
    }
  }
  return sizes;
}

}  // namespace tenon
