// Types: matching a value against one, which binds its size names, and making a value of one.
#include <algorithm>

#include "lang/expander.h"
#include "support/error.h"

namespace tenon::lang {
namespace {

using Kind = Expression::Kind;

/// The sizes of a tensor's type, apart from a leading `..`.
struct WrittenSizes {
  std::span<const ExpressionId> list;
  bool has_leading = false;

  WrittenSizes(const Syntax& syntax, const Expression& type) : list(std::span(type.parts).subspan(1)) {
    has_leading = !list.empty() && syntax[list[0]].kind == Kind::ellipsis;
    if (has_leading) list = list.subspan(1);
  }
  bool admits(int rank) const { return has_leading ? rank >= list.size() : rank == list.size(); }
};

/// `value` as the compile-time type `name` has it, if it is of that type. An unknown type has been reported.
std::optional<Object> conform_plain(std::string_view name, const Object& value) {
  if (name == "float" && value.number()) return *value.number();
  if (name == "float" && value.is<Size>()) return value;
  if (name == type_name(value)) return value;
  const bool is_known = name == "int" || name == "float" || name == "bool" || name == "str" || name == "list";
  return is_known ? std::nullopt : std::optional<Object>(Poison());
}

}  // namespace

/// Runs `work` on the type as it is written out, with the scope at hand but in the module where that is.
Object Expander::within_type(ExpressionId id, const std::function<Object(const Expression&)>& work) {
  if (!id.valid()) return None();
  const WrittenType type = follow_type(*frame_->module, id);
  if (type.expression == nullptr) return Poison();
  const Scoped module(frame_->module, type.module);
  const Scoped named(frame_->in_named_type, type.is_named);
  return work(*type.expression);
}

/// Whether `size` is a name without a value.
bool Expander::is_free(const Expression& size) const {
  if (size.kind != Kind::name || has_local(size.text)) return false;
  const Declaration* declaration = frame_->module->find(size.text);
  return declaration == nullptr || declaration->kind != Declaration::Kind::constant;
}

void Expander::bind_sizes(ExpressionId type, const Object& value) {
  const Declaration* graph = frame_ == &outermost_ ? frame_->declaration : nullptr;
  const bool is_output = graph != nullptr && std::ranges::count(graph->outputs, type, &Variable::type) > 0;
  within_type(type, [&](const Expression& written) {
    if (written.kind != Kind::index) return None();
    const WrittenSizes sizes(frame_->module->syntax, written);
    const Value* tensor = value.get<Value>();
    if (tensor == nullptr || !sizes.admits(tensor->rank())) return None();
    const auto first = tensor->shape().end() - std::ssize(sizes.list);
    if (sizes.has_leading && !frame_->leading) frame_->leading = Shape(tensor->shape().begin(), first);
    for (size_t at = 0; at < sizes.list.size(); ++at) {
      const Expression& name = syntax(sizes.list[at]);
      if (!is_free(name)) continue;
      // A second name for a size that the inputs have named is a mistake, so it gets a value that conflicts.
      const bool is_renamed = is_output && first[at].atom() != nullptr && has_local(first[at].atom()->name);
      define(name.text, is_renamed ? Size::symbol(name.text) : first[at]);
    }
    return None();
  });
}

/// Makes each free size name of an input's type a size that only a run knows.
void Expander::bind_symbols(ExpressionId type) {
  if (!type.valid()) return;
  guard(syntax(type).span, [&] {
    return within_type(type, [&](const Expression& written) {
      if (written.kind != Kind::index) return None();
      for (const ExpressionId id : WrittenSizes(frame_->module->syntax, written).list) {
        if (is_free(syntax(id))) define(syntax(id).text, Size::symbol(syntax(id).text));
      }
      return None();
    });
  });
}

Object Expander::conform(ExpressionId type, const Object& value, const std::string& subject, Span place) {
  if (value.is<Poison>()) return value;
  const Expression& whole = syntax(type);
  const Note declared{whole.span, "the type is declared here"};
  if (whole.kind == Kind::list) {
    const List* list = value.get<List>();
    if (list == nullptr || list->items().size() != whole.parts.size()) {
      throw error_at(place, "{} must be {}, but is {}", subject, counted(whole.parts.size(), "value"), describe(value))
          .note(declared.span, declared.message);
    }
    std::vector<Object> items;
    for (const ExpressionId part : whole.parts) {
      const std::string item = fmt::format("item {} of {}", items.size(), subject);
      items.push_back(conform(part, list->items()[items.size()], item, place));
      if (items.back().is<Poison>()) return Poison();
    }
    return List(std::move(items));
  }
  bind_sizes(type, value);
  return within_type(type, [&](const Expression& written) -> Object {
    const std::string refusal = fmt::format("{} must be {}, but is {}", subject, written.span.text(), describe(value));
    try {
      if (written.kind == Kind::index) return conform_tensor(written, value, refusal, place);
      if (const std::optional<Object> plain = conform_plain(written.text, value)) return *plain;
      throw Diagnostic{place, refusal};
    } catch (Diagnostic& diagnostic) {
      diagnostic.notes.insert(diagnostic.notes.begin(), declared);
      throw;
    }
  });
}

Object Expander::conform_tensor(const Expression& type, const Object& value, const std::string& refusal, Span place) {
  const std::optional<Element> element = element_of(type);
  if (!element) return Poison();
  const std::optional<DType> dtype = value.is<List>() ? std::nullopt : natural_dtype(value);
  const bool adapts = dtype && !value.is<Value>() && (is_float(part_type(element->dtype)) || !is_float(*dtype));
  if (dtype != element->dtype && !adapts) throw Diagnostic{place, refusal};
  builder.locate(place);
  Value tensor = to_tensor(builder.graph, value, element->dtype);
  const WrittenSizes sizes(frame_->module->syntax, type);
  if (!sizes.admits(tensor.rank())) throw Diagnostic{place, refusal};
  for (size_t at = 0; at < sizes.list.size(); ++at) {
    const Expression& written = syntax(sizes.list[at]);
    if (written.kind == Kind::any_size) continue;
    const std::optional<Size> size = size_of(sizes.list[at]);
    if (!size) return Poison();
    const int axis = tensor.rank() - static_cast<int>(sizes.list.size() - at);
    if (tensor.size(axis) == *size) continue;
    const bool is_spelt = written.span.text() == to_string(*size) && size->constant();
    builder.locate(place);
    tensor = builder.fit(
        tensor, axis, *size,
        fmt::format(
            "{}: {{0}} is not {{1}}{}", refusal,
            is_spelt || to_string(*size) == written.text ? "" : fmt::format(", the value of {}", written.span.text())));
  }
  return tensor;
}

Object Expander::instantiate(ExpressionId type, const OpenSize& open_size, std::string_view* storage) {
  const Span place = syntax(type).span;
  return within_type(type, [&](const Expression& written) -> Object {
    if (written.kind != Kind::index) {
      if (written.kind != Kind::list && conform_plain(written.text, None())) return Poison();
      throw error_at(place, "this must be a tensor's type, such as f32[Batch, 64] or f32[]");
    }
    const std::optional<Element> element = element_of(written);
    if (!element) return Poison();
    if (storage != nullptr) *storage = element->storage;
    const WrittenSizes sizes(frame_->module->syntax, written);
    if (sizes.has_leading && !frame_->leading)
      throw error_at(place, "the number of axes must be known here, so '..' will not do");
    Shape shape = sizes.has_leading ? *frame_->leading : Shape();
    for (const ExpressionId id : sizes.list) {
      const bool is_open = syntax(id).kind == Kind::any_size;
      if (is_open && !open_size) throw error_at(syntax(id).span, "every size must be given here, so '?' will not do");
      const std::optional<Size> size = is_open ? open_size(static_cast<int>(shape.size())) : size_of(id);
      if (!size) return Poison();
      shape.push_back(*size);
    }
    builder.locate(place);
    return builder.stand_in({element->dtype, std::move(shape)});
  });
}

std::optional<Element> Expander::element_of(const Expression& type) {
  const Object value = evaluate(type.parts[0]);
  if (value.is<Poison>()) return std::nullopt;
  const Span place = syntax(type.parts[0]).span;
  const Element* element = value.get<Element>();
  if (element == nullptr) throw error_at(place, "expected an element type, such as f32, but got {}", describe(value));
  return *element;
}

std::optional<Size> Expander::size_of(ExpressionId id) {
  const Expression& written = syntax(id);
  if (written.kind == Kind::ellipsis) return std::nullopt;
  const Object value = evaluate(id);
  if (value.is<Poison>()) return std::nullopt;
  const Size* size = value.get<Size>();
  if (size == nullptr) {
    throw error_at(written.span, "a size must be an int, but this is {}", describe(value))
        .detail(value.is<double>() ? "'//' divides ints to an int" : "");
  }
  if (at_most(0, *size) == Truth::no) {
    throw error_at(written.span, "a size cannot be {}", to_string(*size))
        .detail(*size == -1 ? "in a type, any size is written '?'" : "");
  }
  return *size;
}

}  // namespace tenon::lang
