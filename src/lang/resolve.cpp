#include "lang/resolve.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lang/builtin.h"
#include "lang/uses.h"

namespace tenon::lang {
namespace {

using Kind = Expression::Kind;

const std::vector<std::string_view> kPlainTypes = {"int", "float", "bool", "str", "list"};

/// Checks one declaration, or the statements at the top of a file.
class Resolver {
 public:
  Resolver(const Program& program, const Module& module, Diagnostics& diagnostics)
      : program_(program), module_(&module), diagnostics_(diagnostics) {}

  User check_declaration(const Declaration& declaration) && {
    declaration_ = &declaration;
    for (const Variable& parameter : declaration.parameters) {
      declare(parameter.name, parameter.type.valid() ? Role::value : Role::parameter);
    }
    for (const Variable& parameter : declaration.parameters) bind_sizes(parameter.type);
    for (const Variable& parameter : declaration.parameters) {
      check_type(parameter.type);
      if (parameter.fallback.valid()) check(parameter.fallback);
    }
    // What the sizes of a named type may mention depends on where it is used.
    admits_any_name_ = declaration.kind == Declaration::Kind::type;
    if (declaration.value.valid()) check(declaration.value);
    if (declaration.body.valid()) check_statements(module_->syntax[declaration.body], true);
    if (declaration.kind == Declaration::Kind::graph) check_outputs(declaration);
    if (declaration.kind != Declaration::Kind::external) bind_sizes(declaration.type);
    check_type(declaration.type);
    return {&declaration, std::move(uses_)};
  }

  void check_top() && {
    for (const Statement& statement : module_->syntax.top.statements) {
      if (module_ == &program_.entry() || statement.broken || statement.kind == Statement::Kind::assertion) continue;
      diagnostics_.report(
          error_at(statement.focus, "only the entry file may have statements, such as Input and Output, at its top")
              .detail("an imported file declares its values with 'const'"));
    }
    check_statements(module_->syntax.top, false);
  }

  /// Checks the values in a block of settings, where a word may be a choice or an array of the data.
  void check_section(const Section& section) && {
    for (const Entry& entry : section.entries) {
      const Expression& value = module_->syntax[entry.value];
      const bool is_meta = section.keyword.text == "meta";
      admits_any_name_ = !is_meta && (entry.key.text == "loss" || value.kind == Kind::name);
      if (is_meta || admits_any_name_ || value.kind != Kind::call) {
        check(entry.value);
        continue;
      }
      for (const ExpressionId argument : std::span(value.parts).subspan(1)) check(argument);
    }
  }

 private:
  /// A `parameter` without a type, like the name of `any` other value, may hold a function.
  enum class Role : uint8_t { value, parameter, any, state };
  struct Local {
    Span span;
    Role role;
  };

  void guard(const std::function<void()>& work) {
    try {
      work();
    } catch (Diagnostic& diagnostic) {
      diagnostics_.report(std::move(diagnostic));
    }
  }

  void declare(const Name& name, Role role) {
    if (name.text == "_") return;
    const auto [first, is_new] = locals_.emplace(name.text, Local{name.span, role});
    if (is_new) order_.emplace_back(name.text);
    const bool is_guess = guessed_.contains(name.text);
    if (is_new || is_guess || (program_.interactive && declaration_ == nullptr)) return;
    diagnostics_.report(error_at(name.span, "'{}' is assigned twice", name.text)
                            .detail(first->second.role == Role::state ? "a state is written with ':='"
                                                                      : "values never change; give this one a new name")
                            .note(first->second.span, "it first gets its value here"));
  }

  void check_statements(const Block& block, bool is_body) {
    for (const Statement& statement : block.statements) {
      guard([&] { check_statement(statement); });
      if (statement.kind != Statement::Kind::result || (is_body && &statement == &block.statements.back())) continue;
      diagnostics_.report(error_at(statement.focus, "'return' must be the last statement of a function")
                              .detail(is_body ? "" : "'if' has a value: write 'return if c { a } else { b }'"));
    }
  }

  void check_statement(const Statement& statement) {
    using enum Statement::Kind;
    const bool names_port =
        declaration_ == nullptr && branches_ == 0 && statement.kind == assignment && statement.targets.size() == 1;
    port_ = names_port ? &module_->syntax[statement.value] : nullptr;
    check(statement.value);
    if (statement.message.valid()) check(statement.message);
    if (statement.kind == assignment) bind_sizes(statement.type);
    check_type(statement.type);
    if (statement.kind == param) uses_.push_back({statement.focus, "this line", kParam});
    if (statement.kind == state) uses_.push_back({statement.focus, "this line", kState});
    const bool may_be_function = statement.kind == assignment && !statement.type.valid() &&
                                 module_->syntax[statement.value].kind != Kind::operation;
    for (const Name& target : statement.targets) {
      if (statement.broken) guessed_.insert(target.text);
      if (statement.kind != write)
        declare(target, statement.kind == state ? Role::state : may_be_function ? Role::any : Role::value);
    }
    if (statement.kind != write || guessed_.contains(statement.targets[0].text)) return;
    const Name& target = statement.targets[0];
    const auto found = locals_.find(target.text);
    if (found != locals_.end() && found->second.role == Role::state) return;
    declare_if_new(target);
    throw error_at(target.span, "'{}' is not a state, so ':=' cannot write it", target.text)
        .detail("'=' gives a name to a new value");
  }

  void declare_if_new(const Name& name) {
    if (!locals_.contains(name.text)) declare(name, Role::value);
  }

  void check_outputs(const Declaration& graph) {
    const Block& body = module_->syntax[graph.body];
    const bool returns = !body.statements.empty() && body.statements.back().kind == Statement::Kind::result;
    if (graph.outputs.empty()) diagnostics_.report(error_at(graph.name.span, "a graph needs at least one output"));
    std::set<std::string_view> ports;
    for (const Variable& input : graph.parameters) ports.insert(input.name.text);
    for (const auto& [name, type, fallback] : graph.outputs) {
      if (!ports.insert(name.text).second) {
        diagnostics_.report(error_at(name.span, "{} already has an input or output '{}'", graph.name.text, name.text));
      } else if (fallback.valid()) {
        diagnostics_.report(error_at(module_->syntax[fallback].span, "an output has no default"));
      } else if (!returns && !body.broken && !locals_.contains(name.text)) {
        diagnostics_.report(
            error_at(name.span, "the output '{}' is never assigned", name.text).detail(suggestion(name.text, order_)));
      }
      bind_sizes(type);
      check_type(type);
    }
  }

  /// Calls `visit` on each type in `id`, which may be a list of types, with `module_` set to where it is written.
  void for_each_type(ExpressionId id, const std::function<void(const Expression&)>& visit) {
    if (!id.valid()) return;
    const Module* user = module_;
    const Expression& whole = user->syntax[id];
    for (const ExpressionId part : whole.kind == Kind::list ? whole.parts : std::vector{id}) {
      guard([&] {
        const WrittenType type = follow_type(*user, part);
        module_ = type.module;
        if (type.expression != nullptr) visit(*type.expression);
      });
      module_ = user;
    }
  }

  void bind_sizes(ExpressionId id) {
    for_each_type(id, [&](const Expression& type) {
      if (type.kind != Kind::index) return;
      for (const ExpressionId part : std::span(type.parts).subspan(1)) {
        const Expression& size = module_->syntax[part];
        if (size.kind != Kind::name || locals_.contains(size.text)) continue;
        const Declaration* global = module_->find(size.text);
        if (global != nullptr && global->kind == Declaration::Kind::constant) continue;
        locals_.emplace(size.text, Local{size.span, Role::value});
        order_.emplace_back(size.text);
      }
    });
  }

  void check_type(ExpressionId id) {
    for_each_type(id, [&](const Expression& type) {
      if (type.kind != Kind::index) return check_plain_type(type);
      const Expression& element = module_->syntax[type.parts[0]];
      if (element.kind == Kind::name && !is_known(element.text)) {
        throw error_at(element.span, "unknown element type '{}'", element.text).detail(element_advice(element.text));
      }
      for (size_t position = 0; position < type.parts.size(); ++position) {
        const Expression& part = module_->syntax[type.parts[position]];
        if (part.kind == Kind::ellipsis && position != 1)
          throw error_at(part.span, "'..' stands only for leading sizes");
        if (part.kind != Kind::any_size) check(type.parts[position]);
      }
    });
  }

  static std::string element_advice(std::string_view name) {
    constexpr std::pair<std::string_view, std::string_view> kElsewhere[] = {
        {"float", "f"}, {"bfloat", "bf"}, {"int", "i"}, {"uint", "u"}, {"fp", "f"}};
    for (const auto& [theirs, ours] : kElsewhere) {
      if (!name.starts_with(theirs)) continue;
      const std::string spelt = std::string(ours) + std::string(name.substr(theirs.size()));
      if (dtype_named(spelt)) return fmt::format("did you mean '{}'?", spelt);
    }
    return suggestion(name, builtin_constant_names());
  }

  void check_plain_type(const Expression& type) const {
    const std::string advice = "a type is a tensor's, such as f32[N, 3], or int, float, bool, str or list";
    if (type.kind != Kind::name) throw error_at(type.span, "this is not a type").detail(advice);
    if (std::ranges::count(kPlainTypes, type.text) > 0 || module_->guessed.contains(type.text)) return;
    if (dtype_named(type.text)) {
      throw error_at(type.span, "a tensor's type needs its sizes").detail(fmt::format("a scalar is {}[]", type.text));
    }
    std::vector<std::string_view> names = kPlainTypes;
    for (const auto& [name, declaration] : module_->declarations) names.push_back(name);
    const std::string hint = suggestion(type.text, names);
    throw error_at(type.span, "unknown type '{}'", type.text).detail(hint.empty() ? advice : hint);
  }

  /// Walks with its own stack, since a long sum makes a deep tree.
  void check(ExpressionId root) {
    std::vector<ExpressionId> pending = {root};
    while (!pending.empty()) {
      const Expression& expression = module_->syntax[pending.back()];
      pending.pop_back();
      guard([&] { check_node(expression); });
      if (expression.kind == Kind::member) continue;
      pending.insert(pending.end(), expression.parts.rbegin(),
                     expression.parts.rend() - (expression.kind == Kind::call));
    }
  }

  void check_node(const Expression& expression) {
    switch (expression.kind) {
      case Kind::name:
        if (locals_.contains(expression.text)) return;
        if (!is_known(expression.text) && !admits_any_name_) throw unknown(expression, "name");
        return use_value(expression, module_->find(expression.text));
      case Kind::member:
        if (const Builtin* builtin = find_qualified_builtin(*module_, expression)) {
          return uses_.push_back({expression.span, expression.text, builtin->signature.effects});
        }
        return use_value(expression, find_member(*module_, expression).declaration);
      case Kind::call: return check_call(expression);
      case Kind::any_size: throw error_at(expression.span, "'?' belongs in a type");
      case Kind::branch: check_branch(expression.then); return check_branch(expression.otherwise);
      default: return;
    }
  }

  void check_branch(BlockId id) {
    if (!id.valid()) return;
    const size_t outer = order_.size();
    ++branches_;
    check_statements(module_->syntax[id], false);
    --branches_;
    for (; order_.size() > outer; order_.pop_back()) locals_.erase(order_.back());
  }

  bool is_known(std::string_view name) const {
    return locals_.contains(name) || module_->find(name) != nullptr || module_->guessed.contains(name) ||
           find_builtin(name) != nullptr || find_builtin_constant(name);
  }

  void use_value(const Expression& name, const Declaration* declaration) {
    if (declaration != nullptr && declaration->kind == Declaration::Kind::type) {
      throw error_at(name.span, "'{}' is a type, not a value", name.text);
    }
    if (declaration != nullptr) {
      uses_.push_back({name.span, name.text, declaration->signature.effects, declaration});
    } else if (const Builtin* builtin = name.kind == Kind::name ? find_builtin(name.text) : nullptr) {
      uses_.push_back({name.span, name.text, builtin->signature.effects});
    }
  }

  void check_call(const Expression& call) {
    const Expression& callee = module_->syntax[call.parts[0]];
    const auto local = callee.kind == Kind::name ? locals_.find(callee.text) : locals_.end();
    const std::optional<Callable> callable = find_callable(*module_, callee);
    if (!callable) return check_missing_function(callee, local == locals_.end() ? nullptr : &local->second);
    // A parameter that is given a function hides another of its name, and only expansion knows whether it is.
    if (local != locals_.end() && local->second.role == Role::parameter) return;
    const Signature& signature = callable->signature();
    uses_.push_back({callee.span, signature.name, signature.effects, callable->symbol.declaration});
    if (callable->builtin != nullptr && (signature.name == "Input" || signature.name == "Output") && &call != port_) {
      throw error_at(callee.span, "{0} belongs at the top of the entry file, as 'Name = {0}(...)'", signature.name);
    }
    std::vector<Label> labels;
    for (const ExpressionId id : std::span(call.parts).subspan(1)) labels.push_back(label_of(module_->syntax[id]));
    match_arguments(signature, labels, call.focus);
  }

  void check_missing_function(const Expression& callee, const Local* local) {
    const bool is_member = callee.kind == Kind::member;
    const Declaration* global = is_member ? find_member(*module_, callee).declaration : module_->find(callee.text);
    if (global != nullptr ? global->broken : is_member || module_->guessed.contains(callee.text)) return;
    if (local != nullptr && (local->role == Role::parameter || local->role == Role::any)) return;
    if (local == nullptr && global != nullptr && global->kind == Declaration::Kind::constant)
      return use_value(callee, global);
    if (local == nullptr && global == nullptr) throw unknown(callee, "function");
    throw error_at(callee.span, "'{}' is not a function", callee.text)
        .note(local != nullptr ? local->span : global->name.span, "it is declared here");
  }

  Diagnostic unknown(const Expression& name, std::string_view what) const {
    Diagnostic diagnostic = error_at(name.span, "unknown {} '{}'", what, name.text);
    if (module_->imports.contains(name.text))
      return std::move(diagnostic).detail("it is a module; name one of its members");
    for (const auto& [alias, imported] : module_->imports) {
      const Declaration* member = imported != nullptr ? imported->find(name.text) : nullptr;
      if (member == nullptr || !member->exported) continue;
      return std::move(diagnostic).detail(fmt::format("did you mean '{}.{}'?", alias, name.text));
    }
    const Block& body = declaration_ != nullptr && declaration_->body.valid() ? module_->syntax[declaration_->body]
                                                                              : module_->syntax.top;
    for (const Block* block : {&body, &module_->syntax.top}) {
      for (const Statement& statement : block->statements) {
        const auto target = std::ranges::find(statement.targets, name.text, &Name::text);
        if (target == statement.targets.end()) continue;
        const bool is_outside = block == &module_->syntax.top && declaration_ != nullptr;
        return std::move(diagnostic)
            .note(target->span, is_outside ? "this needs 'const' to be seen elsewhere" : "it gets its value only here");
      }
    }
    std::vector<std::string_view> names = what == "function" ? builtin_names() : builtin_constant_names();
    if (what != "function") names.insert(names.end(), order_.begin(), order_.end());
    for (const auto& [declared, declaration] : module_->declarations) names.push_back(declared);
    return std::move(diagnostic).detail(suggestion(name.text, names));
  }

  const Program& program_;
  const Module* module_;
  Diagnostics& diagnostics_;
  const Declaration* declaration_ = nullptr;
  std::unordered_map<std::string_view, Local> locals_;
  std::vector<std::string_view> order_;  ///< The names of `locals_`, oldest first.
  std::set<std::string_view> guessed_;   ///< Names from statements with a syntax error.
  std::vector<Use> uses_;
  const Expression* port_ = nullptr;  ///< The only call that may be `Input` or `Output`.
  int branches_ = 0;
  bool admits_any_name_ = false;
};

}  // namespace

void resolve(Program& program, Diagnostics& diagnostics) {
  std::vector<User> users;
  for (const Module& module : program.modules) {
    for (const Declaration& declaration : module.syntax.declarations) {
      if (!declaration.broken) users.push_back(Resolver(program, module, diagnostics).check_declaration(declaration));
    }
    for (const Section& section : module.syntax.sections) Resolver(program, module, diagnostics).check_section(section);
    Resolver(program, module, diagnostics).check_top();
  }
  program.recursive = check_uses(users, diagnostics);
}

}  // namespace tenon::lang
