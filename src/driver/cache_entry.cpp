#include "driver/cache_entry.h"

#include <cstring>
#include <utility>

#include "support/error.h"

namespace tenon {
namespace {

constexpr int kDeepestAtom = 256;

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

/// Reads what `encode_entry` wrote, and throws an `Error` at anything else.
class EntryReader {
 public:
  explicit EntryReader(std::string_view bytes) : bytes_(bytes) {}

  KernelNeeds needs() {
    KernelNeeds needs{.tasks = size(0), .scratch_bytes = size(0)};
    for (uint64_t left = number(); left > 0; --left) needs.faults.push_back({static_cast<int32_t>(number())});
    return needs;
  }

  std::string text() { return std::string(take(number())); }

 private:
  static void require(bool condition) {
    if (!condition) fail("an entry of the cache is damaged");
  }

  std::string_view take(size_t count) {
    require(count <= bytes_.size());
    return std::exchange(bytes_, bytes_.substr(count)).substr(0, count);
  }

  int64_t number() {
    int64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  AtomRef atom(int depth) {
    using enum Atom::Kind;
    const int64_t code = number();
    require(depth < kDeepestAtom && code >= 0 && code <= static_cast<int64_t>(broadcast));
    const auto kind = static_cast<Atom::Kind>(code);
    std::string name = text();
    std::vector<Size> operands;
    for (uint64_t left = number(); left > 0; --left) operands.push_back(size(depth + 1));
    const size_t least = kind == symbol ? 0 : kind == index ? 1 : 2;
    require(kind <= quotient ? operands.size() == least : operands.size() >= least);
    return Atom::make(kind, std::move(name), std::move(operands));
  }

  Size size(int depth) {
    std::vector<Term> terms;
    for (uint64_t left = number(); left > 0; --left) {
      Term& term = terms.emplace_back(Term{number()});
      for (uint64_t factors = number(); factors > 0; --factors) term.factors.push_back(atom(depth));
    }
    return Size::sum(std::move(terms), number());
  }

  std::string_view bytes_;
};

}  // namespace

std::string encode_entry(const KernelNeeds& needs, std::string_view object) {
  std::string bytes;
  put_size(bytes, needs.tasks);
  put_size(bytes, needs.scratch_bytes);
  put_number(bytes, std::ssize(needs.faults));
  for (const NodeId fault : needs.faults) put_number(bytes, fault.index);
  put_text(bytes, object);
  return bytes;
}

std::optional<std::string> decode_entry(std::string_view entry, KernelNeeds& needs) {
  try {
    EntryReader reader(entry);
    needs = reader.needs();
    return reader.text();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace tenon
