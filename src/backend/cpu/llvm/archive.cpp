#include "backend/cpu/llvm/archive.h"

#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/Path.h>

#include "support/error.h"

namespace tenon::cpu {

void write_archive(const std::string& path, const std::vector<std::string>& members) {
  const auto require = [&](llvm::Error error) {
    if (error) fail("cannot write {}: {}", path, llvm::toString(std::move(error)));
  };
  std::vector<llvm::NewArchiveMember> entries;
  for (const std::string& member : members) {
    llvm::Expected<llvm::NewArchiveMember> entry = llvm::NewArchiveMember::getFile(member, /*Deterministic=*/true);
    require(entry.takeError());
    entry->MemberName = llvm::sys::path::filename(member);
    entries.push_back(std::move(*entry));
  }
  require(llvm::writeArchive(path, entries, llvm::SymtabWritingMode::NormalSymtab, llvm::object::Archive::K_GNU,
                             /*Deterministic=*/true, /*Thin=*/false));
}

}  // namespace tenon::cpu
