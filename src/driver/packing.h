// Between a model with the files that it reads, and a pack of them.
#pragma once

#include <string>

#include "formats/pack.h"
#include "ir/blueprint.h"
#include "lang/language.h"

namespace tenon {

/// The model at `path` with what it imports or refers to, and what `program` chooses. A model that would not load is an
/// `Error`.
Pack pack_model(const std::string& path, const lang::Options& program);

/// Whether the file is a pack by its first bytes, or claims to be one by its name.
bool is_pack_file(const std::string& path);

/// A pack that has been checked. Messages call it `name`.
class OpenPack {
 public:
  OpenPack(std::string name, const Tensor& content);
  explicit OpenPack(const std::string& path);

  bool is_program() const { return pack_.kind == Pack::Kind::program; }
  /// Its model. The graph, constants and weights of `program` replace a program's own, but the seed does not.
  Blueprint load(const lang::Options& program) const;
  /// A program's description, likewise.
  lang::ProgramSummary check(const lang::Options& program) const;

 private:
  lang::Options options_with(lang::Options program) const;

  std::string name_;
  Pack pack_;
};

}  // namespace tenon
