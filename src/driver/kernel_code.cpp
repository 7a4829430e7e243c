#include "driver/kernel_code.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "backend/cpu/generators.h"
#include "backend/cpu/llvm/codegen.h"
#include "driver/compilation.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/parallel.h"

namespace tenon {
namespace {

void put_number(std::string& bytes, int64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& bytes, std::string_view text) {
  put_number(bytes, std::ssize(text));
  bytes += text;
}

void put_size(std::string& bytes, const Size& size) {
  put_number(bytes, std::ssize(size.terms()));
  for (const Term& term : size.terms()) {
    put_number(bytes, term.coefficient);
    put_number(bytes, std::ssize(term.factors));
    for (const AtomRef& atom : term.factors) {
      put_number(bytes, static_cast<int64_t>(atom->kind));
      put_text(bytes, atom->name);
      put_number(bytes, std::ssize(atom->operands));
      for (const Size& operand : atom->operands) put_size(bytes, operand);
    }
  }
  put_number(bytes, size.offset());
}

/// Reads what `encode_entry` wrote. The cache has checked that it is whole, and that this build wrote it.
class EntryReader {
 public:
  explicit EntryReader(std::string_view bytes) : bytes_(bytes) {}

  KernelNeeds needs() {
    KernelNeeds needs{.tasks = size(), .scratch_bytes = size()};
    needs.faults.resize(number());
    for (NodeId& fault : needs.faults) fault.index = static_cast<int32_t>(number());
    return needs;
  }

  std::string text() { return std::string(take(number())); }

 private:
  std::string_view take(size_t count) {
    expect(count <= bytes_.size(), "an entry of the cache is whole");
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  AtomRef atom() {
    const auto kind = static_cast<Atom::Kind>(number());
    std::string name = text();
    std::vector<Size> operands(number());
    for (Size& operand : operands) operand = size();
    return Atom::make(kind, std::move(name), std::move(operands));
  }

  Size size() {
    std::vector<Term> terms(number());
    for (Term& term : terms) {
      term.coefficient = number();
      term.factors.resize(number());
      for (AtomRef& factor : term.factors) factor = atom();
    }
    return Size::sum(std::move(terms), number());
  }

  std::string_view bytes_;
};

}  // namespace

std::string kernel_key(const Call& call, const std::string& circumstances) {
  const Unit& unit = call.unit;
  return "kernel_" +
         content_key(fmt::format("{} {} {} {} {}", call.key, static_cast<int>(unit.generator), unit.anchor.index,
                                 unit.parameter_count, circumstances + (unit.in_place ? " in place" : "")));
}

std::string encode_entry(const KernelNeeds& needs, std::string_view object) {
  std::string bytes;
  put_size(bytes, needs.tasks);
  put_size(bytes, needs.scratch_bytes);
  put_number(bytes, std::ssize(needs.faults));
  for (const NodeId fault : needs.faults) put_number(bytes, fault.index);
  put_text(bytes, object);
  return bytes;
}

std::string decode_entry(std::string_view entry, KernelNeeds& needs) {
  EntryReader reader(entry);
  needs = reader.needs();
  return reader.text();
}

CacheSettings cache_of(const CompileOptions& options) {
  return options.no_cache ? CacheSettings{} : CacheSettings::from_environment();
}

KernelCode kernel_code(std::span<const Call* const> calls, const Target& target, const CacheSettings& settings,
                       int threads, std::vector<Timing>& timings) {
  if (calls.empty()) return {};
  const DiskCache cache(settings, DiskCache::Missing::create);
  KernelCode code{std::vector<cpu::ObjectCode>(calls.size()), std::vector<KernelNeeds>(calls.size())};
  std::vector<std::pair<size_t, kernel::Kernel>> missing;
  timed(timings, "cache", [&] {
    for (size_t number = 0; number < calls.size(); ++number) {
      code.objects[number].name = kernel_key(*calls[number], target.name + target.features);
      if (const std::optional<std::string> entry = cache.find(code.objects[number].name)) {
        code.objects[number].bytes = decode_entry(*entry, code.needs[number]);
      } else {
        missing.push_back({number, {}});
      }
    }
  });
  timed(timings, "generate", [&] {
    parallel_for(missing.size(), threads,
                 [&](size_t job) { missing[job].second = cpu::generate(calls[missing[job].first]->unit, target); });
  });
  std::ranges::sort(missing, std::greater(), [](const auto& job) { return job.second.instructions.size(); });
  timed(timings, "llvm", [&] {
    parallel_for(missing.size(), threads, [&](size_t job) {
      const auto& [number, kernel] = missing[job];
      cpu::ObjectCode& object = code.objects[number];
      object.bytes = cpu::compile_kernel(kernel, object.name, target, cpu::CodeForm::object);
      code.needs[number] = kernel.needs;
      cache.store(object.name, encode_entry(kernel.needs, object.bytes));
    });
  });
  code.compiled = static_cast<int>(missing.size());
  return code;
}

}  // namespace tenon
