#include "lang/parameters.h"

#include <algorithm>

#include "formats/tensor_file.h"

#include "support/error.h"

namespace tenon::lang {
namespace {

constexpr size_t kMaxListed = 20;

using Values = std::map<std::string_view, std::string_view>;

std::vector<std::string> parse_pattern(std::string_view text, Span place) {
  std::vector<std::string> pieces(1);
  for (const char character : text) {
    const bool in_placeholder = pieces.size() % 2 == 0;
    if (character != '{' && character != '}') {
      pieces.back() += character;
    } else if ((character == '}') != in_placeholder || (pieces.size() > 1 && pieces.back().empty())) {
      throw error_at(place, "a placeholder is a name in braces, such as {{i}}, with text between it and the next");
    } else {
      pieces.emplace_back();
    }
  }
  if (pieces.size() % 2 == 0) throw error_at(place, "a '{{' is never closed in this pattern");
  return pieces;
}

/// A placeholder stands for text without a dot, or for all the rest of the name if it ends the pattern.
std::optional<Values> match(const std::vector<std::string>& pattern, std::string_view name) {
  if (!name.starts_with(pattern[0])) return std::nullopt;
  name.remove_prefix(pattern[0].size());
  Values values;
  for (size_t at = 1; at < pattern.size(); at += 2) {
    const std::string& after = pattern[at + 1];
    const size_t length = after.empty() ? name.size() : name.find(after, 1);
    if (length == 0 || length == name.npos || (!after.empty() && name.find('.') < length)) return std::nullopt;
    if (values.emplace(pattern[at], name.substr(0, length)).first->second != name.substr(0, length))
      return std::nullopt;
    name.remove_prefix(length + after.size());
  }
  return name.empty() ? std::optional(values) : std::nullopt;
}

/// What keeps `tensor` from being the parameter, or nothing.
std::string fault_of(const Parameter& parameter, const StoredTensor& tensor) {
  const DType dtype = tensor.blocks ? DType::f32 : tensor.data.dtype();
  const bool converts = dtype == parameter.dtype || (is_float(dtype) && is_float(parameter.dtype));
  if (converts && tensor.extents == parameter.extents) return "";
  return fmt::format("must be {}, but is {}", describe(parameter.dtype, parameter.extents),
                     describe(dtype, tensor.extents));
}

std::vector<StoredTensor> read_weights(const Options& options) {
  const std::string& path = options.weights;
  if (!options.tensors && is_gguf_file(path)) return read_gguf(path).tensors;
  const TensorFile file =
      options.tensors ? TensorFile{TensorFormat::safetensors, *options.tensors} : read_tensor_file(path);
  if (file.format == TensorFormat::npy)
    fail("'{}' holds one array without a name; weights need .safetensors, .gguf or .npz", path);
  std::vector<StoredTensor> tensors;
  for (const auto& [name, tensor] : file.tensors) tensors.push_back({name, tensor.extents(), tensor});
  return tensors;
}

}  // namespace

Renaming::Renaming(const Module& module, Diagnostics& diagnostics) {
  for (const Section& section : module.syntax.sections) {
    if (section.keyword.text != "rename") continue;
    for (const auto& [key, value] : section.entries) {
      const Expression& theirs = module.syntax[value];
      try {
        const Pattern from = parse_pattern(key.text, key.span);
        const Pattern to = parse_pattern(theirs.text, theirs.span);
        for (size_t at = 1; at < to.size(); at += 2) {
          if (key.text.find("{" + to[at] + "}") != std::string::npos) continue;
          throw error_at(theirs.span, "{{{}}} is not on the left side", to[at]).mark(key.span);
        }
        rules_.emplace_back(from, to);
      } catch (const Diagnostic& diagnostic) {
        diagnostics.report(diagnostic);
      }
    }
  }
}

std::vector<std::string> Renaming::apply(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& [from, to] : rules_) {
    const std::optional<Values> values = match(from, name);
    if (!values) continue;
    std::string& renamed = names.emplace_back();
    for (size_t at = 0; at < to.size(); ++at) renamed += at % 2 == 0 ? to[at] : values->at(to[at]);
  }
  // A file that Tenon wrote has the program's own names.
  names.push_back(name);
  return names;
}

std::map<std::string, StoredTensor> load_weights(const Options& options, std::span<const Parameter> parameters,
                                                 const Renaming& renaming) {
  const std::string& path = options.weights;
  const std::vector<StoredTensor> tensors = read_weights(options);
  std::map<std::string_view, const StoredTensor*> stored;
  std::set<std::string_view> unused;
  for (const StoredTensor& tensor : tensors) {
    stored[tensor.name] = &tensor;
    unused.insert(tensor.name);
  }

  std::map<std::string, StoredTensor> weights;
  std::string faults;
  size_t failed = 0;
  for (const Parameter& parameter : parameters) {
    const std::vector<std::string> names = renaming.apply(parameter.name);
    const auto found = std::ranges::find_if(names, [&](const std::string& name) { return stored.contains(name); });
    const std::string& name = found != names.end() ? *found : names[0];
    const StoredTensor* tensor = found != names.end() ? stored[name] : nullptr;
    unused.erase(name);
    const std::string fault = tensor == nullptr ? "is missing" : fault_of(parameter, *tensor);
    if (fault.empty()) {
      weights[parameter.name] = *tensor;
    } else if (++failed <= kMaxListed) {
      faults += fmt::format("\n  {}{} {}", parameter.name, name == parameter.name ? "" : ", as '" + name + "',", fault);
    }
  }
  if (failed == 0) return weights;
  if (failed > kMaxListed) faults += fmt::format("\n  and {} more", failed - kMaxListed);
  if (!unused.empty()) {
    faults += fmt::format("\nit has {} that no parameter takes, such as '{}'", counted(unused.size(), "tensor"),
                          *unused.begin());
  }
  fail("'{}' does not fit {} of the {}:{}", path, failed, counted(parameters.size(), "parameter"), faults);
}

}  // namespace tenon::lang
