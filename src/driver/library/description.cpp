// The section is a line with the format's version and a hash of the rest, which is a CBOR map. A later release may add
// keys, and must do without any that an earlier one did not write.
#include "driver/library/description.h"

#include <elf.h>

#include <array>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/hash.h"

namespace tenon::library {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormatLine = "tenon library 1 ";

/// The stored names are the positions here, so they last whatever becomes of the enumerations.
constexpr std::array kAtomKinds = {Atom::Kind::symbol, Atom::Kind::index, Atom::Kind::quotient,
                                   Atom::Kind::min,    Atom::Kind::max,   Atom::Kind::broadcast};
constexpr std::array kRelations = {Relation::equal, Relation::at_most, Relation::one_or_equal};

template <typename Range, typename Convert>
auto each(const Range& items, Convert convert) {
  std::vector<decltype(convert(*items.begin()))> results;
  for (const auto& item : items) results.push_back(convert(item));
  return results;
}

/// Sizes share their atoms, deeply in a network of many strides, so each atom is written once and named by number.
class Writer {
 public:
  Json write(const Description& description) {
    const auto port = [&](const Port& one) -> Json {
      return {{"name", one.name}, {"type", type(one.type)}, {"has_default", one.has_default}};
    };
    const auto requirement = [&](const Requirement& one) -> Json {
      return {{"left", size(one.left)},
              {"relation", std::ranges::find(kRelations, one.relation) - kRelations.begin()},
              {"right", size(one.right)},
              {"message", one.message}};
    };
    Json result = {{"name", description.name},
                   {"identity", description.identity},
                   {"targets", description.targets},
                   {"weights_file", description.weights_file},
                   {"is_program", description.is_program},
                   {"inputs", each(description.inputs, port)},
                   {"outputs", each(description.outputs, port)},
                   {"requirements", each(description.requirements, requirement)},
                   {"plan", plan(description.plan)}};
    result["atoms"] = atoms_;
    return result;
  }

 private:
  size_t atom(const AtomRef& one) {
    if (const auto known = numbers_.find(one->hash); known != numbers_.end()) return known->second;
    Json entry =
        Json::array({std::ranges::find(kAtomKinds, one->kind) - kAtomKinds.begin(), one->name, sizes(one->operands)});
    atoms_.push_back(std::move(entry));
    return numbers_[one->hash] = atoms_.size() - 1;
  }

  Json size(const Size& one) {
    const auto term = [&](const Term& part) {
      return Json::array({part.coefficient, each(part.factors, [&](const AtomRef& factor) { return atom(factor); })});
    };
    return one.constant() ? Json(one.offset()) : Json::array({one.offset(), each(one.terms(), term)});
  }

  Json sizes(const Shape& shape) {
    return each(shape, [&](const Size& one) { return size(one); });
  }
  Json type(const Type& one) { return Json::array({name_of(one.dtype), sizes(one.shape)}); }

  Json plan(const PlanSummary& summary) {
    const auto step = [&](const StepSummary& one) -> Json {
      return {{"kernel", one.kernel},
              {"generator", one.generator},
              {"operations", one.operations},
              {"sources", one.sources},
              {"placement", one.placement},
              {"results", each(one.results, [&](const Type& result) { return type(result); })},
              {"layout", one.layout},
              {"flops", size(one.flops)},
              {"bytes", size(one.bytes)}};
    };
    const auto region = [&](const RegionSummary& one) -> Json {
      return {{"strategy", one.strategy}, {"reason", one.reason}, {"steps", each(one.steps, step)}};
    };
    return {{"regions", each(summary.regions, region)},
            {"kernels", summary.kernels},
            {"weight_bytes", summary.weight_bytes},
            {"packed_bytes", summary.packed_bytes},
            {"arena_bytes", size(summary.arena_bytes)}};
  }

  std::map<uint64_t, size_t> numbers_;
  std::vector<Json> atoms_;
};

class Reader {
 public:
  Description read(const Json& stored) {
    for (const Json& one : stored.at("atoms"))
      atoms_.push_back(Atom::make(kAtomKinds.at(one.at(0).get<size_t>()), one.at(1), sizes(one.at(2))));
    const auto port = [&](const Json& one) {
      return Port{one.at("name"), type(one.at("type")), one.at("has_default")};
    };
    const auto requirement = [&](const Json& one) {
      return Requirement{size(one.at("left")), kRelations.at(one.at("relation").get<size_t>()), size(one.at("right")),
                         one.at("message")};
    };
    Description description{.name = stored.at("name"),
                            .identity = stored.at("identity"),
                            .targets = stored.at("targets"),
                            .weights_file = stored.at("weights_file"),
                            .is_program = stored.at("is_program"),
                            .inputs = each(stored.at("inputs"), port),
                            .outputs = each(stored.at("outputs"), port),
                            .requirements = each(stored.at("requirements"), requirement),
                            .plan = plan(stored.at("plan"))};
    description.plan.target = description.targets.at(0);
    if (description.plan.target.starts_with("sm_")) description.plan.backend = "cuda";
    return description;
  }

 private:
  Size size(const Json& stored) const {
    if (stored.is_number()) return stored.get<int64_t>();
    const auto term = [&](const Json& part) {
      return Term{part.at(0), each(part.at(1), [&](const Json& factor) { return atoms_.at(factor.get<size_t>()); })};
    };
    return Size::sum(each(stored.at(1), term), stored.at(0));
  }

  Shape sizes(const Json& stored) const {
    return each(stored, [&](const Json& one) { return size(one); });
  }
  Type type(const Json& stored) const {
    return {dtype_named(stored.at(0).get<std::string>()).value(), sizes(stored.at(1))};
  }

  PlanSummary plan(const Json& stored) const {
    const auto step = [&](const Json& one) {
      return StepSummary{.kernel = one.at("kernel"),
                         .generator = one.at("generator"),
                         .operations = one.at("operations"),
                         .sources = one.at("sources"),
                         .results = each(one.at("results"), [&](const Json& result) { return type(result); }),
                         .placement = one.at("placement"),
                         .layout = one.at("layout"),
                         .flops = size(one.at("flops")),
                         .bytes = size(one.at("bytes"))};
    };
    const auto region = [&](const Json& one) {
      return RegionSummary{
          .strategy = one.at("strategy"), .reason = one.at("reason"), .steps = each(one.at("steps"), step)};
    };
    return {.backend = "cpu",
            .regions = each(stored.at("regions"), region),
            .kernels = stored.at("kernels"),
            .weight_bytes = stored.at("weight_bytes"),
            .packed_bytes = stored.at("packed_bytes"),
            .arena_bytes = size(stored.at("arena_bytes"))};
  }

  std::vector<AtomRef> atoms_;
};

/// The content of the description's section in a 64-bit ELF file, or nothing. The table of sections ends the file, so
/// this also finds one that is cut short, which the dynamic loader would crash on.
std::string_view find_section(std::string_view file, const std::string& path) {
  const auto part = [&](uint64_t offset, uint64_t length) {
    if (offset > file.size() || length > file.size() - offset) fail("{} is cut short or damaged", path);
    return file.substr(offset, length);
  };
  Elf64_Ehdr header;
  std::memcpy(&header, part(0, sizeof header).data(), sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_shnum == 0)
    return {};
  std::vector<Elf64_Shdr> sections(header.e_shnum);
  const std::string_view table = part(header.e_shoff, sections.size() * sizeof(Elf64_Shdr));
  std::memcpy(sections.data(), table.data(), table.size());
  if (header.e_shstrndx >= sections.size()) return {};
  const std::string_view names = part(sections[header.e_shstrndx].sh_offset, sections[header.e_shstrndx].sh_size);
  for (const Elf64_Shdr& section : sections) {
    const std::string_view name = names.substr(std::min<size_t>(section.sh_name, names.size()));
    if (name.substr(0, name.find('\0')) == kDescriptionSection) return part(section.sh_offset, section.sh_size);
  }
  return {};
}

}  // namespace

std::string encode(const Description& description) {
  std::string body;
  Json::to_cbor(Writer().write(description), body);
  return fmt::format("{}{}\n{}", kFormatLine, content_key(body), body);
}

Description read_description(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  if (!file->bytes().starts_with(ELFMAG))
    fail("{} is a static library, which only a linker can use; build a shared one (.so) for Tenon to open", path);
  const std::string_view section = find_section(file->bytes(), path);
  if (section.empty()) fail("{} is a library or a program, but not one that 'tenon build' made", path);
  const size_t line = section.find('\n');
  const std::string_view body = section.substr(line + 1);
  if (!section.starts_with(kFormatLine))
    fail("{} has a format that this release does not know; a later one may have built it", path);
  if (section.substr(0, line).substr(kFormatLine.size()) != content_key(body)) fail("{} is damaged", path);
  try {
    return Reader().read(Json::from_cbor(body));
  } catch (const std::exception& error) {
    fail("{} has a description that this release cannot read: {}", path, error.what());
  }
}

}  // namespace tenon::library
