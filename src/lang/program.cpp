#include "lang/program.h"

#include <algorithm>
#include <filesystem>

#include "lang/limits.h"
#include "lang/parser.h"
#include "lang/rules.h"
#include "support/error.h"
#include "support/mapped_file.h"
#include "support/text.h"

namespace tenon::lang {
namespace {

namespace fs = std::filesystem;

bool leaves_folder(const fs::path& relative) { return relative.empty() || *relative.begin() == ".."; }

/// The path without links, as far as it exists.
fs::path real_path(const fs::path& path) {
  std::error_code failure;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), failure);
  if (failure) fail("cannot open '{}': {}", path.string(), failure.message());
  return real;
}

class Linker {
 public:
  Linker(Program& program, const std::string& path, Diagnostics& diagnostics)
      : program_(program), diagnostics_(diagnostics), folder_(path.substr(0, path.rfind('/') + 1)) {}

  void add_entry(const std::string& path, std::string_view text) {
    add(program_.sources != nullptr ? path : real_path(path).string(),
        std::make_unique<SourceFile>(folder_, path.substr(folder_.size()), text));
    for (const Section& section : program_.entry().syntax.sections) {
      if (section.keyword.text != "train") continue;
      for (const std::string_view name : {kOptimizers, kSchedules})
        import_standard({std::string(name), section.keyword.span});
    }
  }

 private:
  /// `identity` is the same for every way to spell the file's path.
  const Module* add(const std::string& identity, std::unique_ptr<SourceFile> file) {
    Module& module = program_.modules.emplace_back(Module{std::move(file)});
    loaded_[identity] = &module;
    module.syntax = parse(*module.file, diagnostics_);
    for (const Statement& statement : module.syntax.top.statements) {
      if (!statement.broken) continue;
      for (const Name& target : statement.targets) module.guessed.insert(target.text);
    }
    open_.push_back(&module);
    std::map<std::string_view, Span> declared;
    for (const Declaration& declaration : module.syntax.declarations) {
      const Name& name = declaration.name;
      const auto [first, is_new] = declared.emplace(name.text, name.span);
      if (!is_new && !program_.interactive) {
        diagnostics_.report(
            error_at(name.span, "'{}' is declared twice", name.text).note(first->second, "it is first declared here"));
        // Either declaration may be the one that a use means.
        if (module.imports.contains(name.text)) module.imports[name.text] = nullptr;
      } else if (declaration.kind == Declaration::Kind::import) {
        module.imports[name.text] = try_import(module, declaration.path);
      } else {
        module.declarations[name.text] = &declaration;
      }
    }
    open_.pop_back();
    return &module;
  }

  const Module* try_import(const Module& importer, const Name& path) {
    try {
      if (open_.size() > kMaxDepth) fail("imports are nested more than {} deep", kMaxDepth);
      return path.text.starts_with("std/") ? import_standard(path) : import_file(importer, path);
    } catch (const Error& error) {
      diagnostics_.report(error_at(path.span, "{}", error.what()));
    } catch (Diagnostic& diagnostic) {
      diagnostics_.report(std::move(diagnostic));
    }
    return nullptr;
  }

  const Module* import_standard(const Name& path) {
    const std::string name = path.text.ends_with(".tn") ? path.text : path.text + ".tn";
    const auto found = standard_library().find(name);
    if (found == standard_library().end()) {
      const auto stem = [](const auto& entry) { return entry.first.substr(0, entry.first.rfind('.')); };
      throw error_at(path.span, "the standard library has no module '{}'", path.text)
          .detail("it has " + join(standard_library(), ", ", stem));
    }
    if (const Module* module = reuse(name)) return module;
    return add_import(name, std::make_unique<SourceFile>("", name, found->second), path.span);
  }

  const Module* import_file(const Module& importer, const Name& path) {
    const fs::path name = (fs::path(importer.file->name()).parent_path() / path.text).lexically_normal();
    if (name.is_absolute()) fail("an import must be relative to the file that it is in");
    if (leaves_folder(name)) fail("an import must stay inside the entry file's folder");
    if (program_.sources != nullptr) return import_given(name, path.span);
    const fs::path real = real_path(folder_ + name.string());
    if (leaves_folder(real.lexically_relative(real_path(folder_ + ".")))) {
      fail("an import must stay inside the entry file's folder, but a link leads this one out of it");
    }
    const auto file = MappedFile::open(folder_ + name.string());
    const Module* module = reuse(real);
    if (module == nullptr)
      module = add_import(real, std::make_unique<SourceFile>(folder_, name.string(), file->bytes()), path.span);
    program_.imports.emplace(name, file->bytes());
    return module;
  }

  const Module* import_given(const std::string& name, Span at) {
    if (const Module* module = reuse(folder_ + name)) return module;
    const auto found = program_.sources->find(name);
    if (found == program_.sources->end()) fail("the program has no file '{}'", name);
    return add_import(folder_ + name, std::make_unique<SourceFile>(folder_, name, found->second), at);
  }

  const Module* add_import(const std::string& identity, std::unique_ptr<SourceFile> file, Span at) {
    file->imported_at = at;
    return add(identity, std::move(file));
  }

  /// The module with this identity, if it has been loaded. Throws an `Error` if it is still being loaded.
  const Module* reuse(const std::string& identity) const {
    const auto found = loaded_.find(identity);
    if (found == loaded_.end()) return nullptr;
    const auto start = std::ranges::find(open_, found->second);
    if (start == open_.end()) return found->second;
    const auto name = [](const Module* module) { return module->file->name(); };
    fail("imports form a cycle: {} -> {}", join(std::span(start, open_.end()), " -> ", name), name(*start));
  }

  Program& program_;
  Diagnostics& diagnostics_;
  std::string folder_;
  std::map<std::string, const Module*> loaded_;
  std::vector<const Module*> open_;
};

Diagnostic not_a_module(const Module& module, const Expression& member) {
  const Expression& owner = module.syntax[member.parts[0]];
  std::vector<std::string_view> aliases;
  for (const auto& [alias, imported] : module.imports) aliases.push_back(alias);
  const std::string hint = owner.kind == Expression::Kind::name ? suggestion(owner.text, aliases) : "";
  return error_at(owner.span, "this is not an imported module, so it has no member '{}'", member.text)
      .detail(hint.empty() ? "a value has no methods or fields: write shape(x) or sum(x), not x.shape or x.sum()"
                           : hint);
}

}  // namespace

const Declaration* Module::find(std::string_view name) const {
  const auto found = declarations.find(name);
  return found == declarations.end() ? nullptr : found->second;
}

Symbol find_member(const Module& module, const Expression& member) {
  const Expression& owner = module.syntax[member.parts[0]];
  const auto alias = module.imports.find(owner.text);
  if (owner.kind != Expression::Kind::name || alias == module.imports.end()) {
    if (module.guessed.contains(owner.text)) return {};
    throw not_a_module(module, member);
  }
  const Module* imported = alias->second;
  if (imported == nullptr) return {};
  const Declaration* declaration = imported->find(member.text);
  if (declaration == nullptr) {
    if (imported->guessed.contains(member.text)) return {};
    std::vector<std::string_view> exported;
    for (const auto& [name, other] : imported->declarations) {
      if (other->exported) exported.push_back(name);
    }
    throw error_at(member.focus, "{} has no '{}'", imported->file->name(), member.text)
        .detail(suggestion(member.text, exported));
  }
  if (!declaration->exported) {
    throw error_at(member.focus, "{} does not export '{}'", imported->file->name(), member.text)
        .note(declaration->name.span, "it is declared here, without 'export'");
  }
  return {imported, declaration};
}

WrittenType follow_type(const Module& module, ExpressionId id) {
  WrittenType type{&module, &module.syntax[id]};
  for (int depth = 0; depth <= kMaxDepth; ++depth) {
    const Expression& written = *type.expression;
    Symbol symbol{type.module, written.kind == Expression::Kind::name ? type.module->find(written.text) : nullptr};
    if (written.kind == Expression::Kind::member) {
      symbol = find_member(*type.module, written);
      if (symbol.declaration == nullptr) return {};
    }
    if (symbol.declaration == nullptr || symbol.declaration->kind != Declaration::Kind::type) return type;
    if (symbol.declaration->broken) return {};
    type = {symbol.module, &symbol.module->syntax[symbol.declaration->type], true};
  }
  throw error_at(module.syntax[id].span, "this type is defined by itself, or through more than {} others", kMaxDepth);
}

void link(Program& program, const std::string& path, std::string_view text, Diagnostics& diagnostics) {
  Linker(program, path, diagnostics).add_entry(path, text);
}

}  // namespace tenon::lang
