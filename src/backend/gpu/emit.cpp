#include "backend/gpu/emit.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "backend/gpu/early_loads.h"
#include "support/error.h"
#include "support/text.h"

namespace tenon::gpu {
namespace {

using namespace kernel;
using fmt::format;
/// A variable or a literal for each lane.
using Names = std::vector<std::string>;

constexpr int kWidestAccess = 16;
constexpr std::string_view kComponents = "xyzw";

/// Elements one after another in memory.
struct Run {
  std::string address;
  DType element;
  bool is_shared;
  int alignment;  ///< A power of two that divides the address.

  int stride() const { return is_shared ? std::max(size_of(element), 4) : size_of(element); }
  /// The call that reads or writes `bytes` at `offset`, up to the end of its address.
  std::string call(std::string_view verb, int bytes, int offset) const {
    return format("{}_{}{}({}{}", verb, is_shared ? "shared" : "global", bytes, address,
                  offset == 0 ? "" : format(" + {}ul", offset));
  }
};

class Emitter {
 public:
  Emitter(const Kernel& kernel, const Signature& signature, const Device& device)
      : kernel_(kernel),
        signature_(signature),
        device_(device),
        names_(kernel.instructions.size()),
        factors_(kernel.instructions.size(), 1) {}

  std::string run() {
    block(kernel_.body);
    return std::move(text_);
  }

 private:
  void line(const std::string& statement) { text_ += indent_ + statement + "\n"; }

  void nested(const std::string& head, const std::function<void()>& body) {
    line(head + " {");
    indent_ += "  ";
    body();
    indent_.resize(indent_.size() - 2);
    line("}");
  }

  void when(const std::string& condition, const std::function<void()>& body) {
    if (condition == "true") return body();
    if (condition != "false") nested("if (" + condition + ")", body);
  }

  std::string declare(std::string_view type, const std::string& value) {
    std::string name = "v" + std::to_string(variables_++);
    const bool is_precise = device_.dialect == Dialect::glsl && (type == "float" || type == "double");
    line(format("{}{} {} = {};", is_precise ? "precise " : "", type, name, value));
    return name;
  }

  Names declare(DType element, Names values) {
    for (std::string& value : values) value = declare(variable_type(element), value);
    return values;
  }

  const Names& names(Reg reg) const { return names_[reg.index]; }
  const std::string& name(Reg reg) const { return names(reg)[0]; }

  void block(const Block& body) {
    for (const Reg reg : body) {
      const Instruction& instruction = kernel_[reg];
      factors_[reg.index] = known_factor(instruction);
      names_[reg.index] = instruction.opcode < Opcode::load ? compute(instruction) : act(instruction);
    }
  }

  /// A power of two, up to the widest access, that divides an integer or an address.
  int known_factor(const Instruction& instruction) const {
    const auto of = [&](size_t position) { return factors_[instruction.operands[position].index]; };
    switch (instruction.opcode) {
      case Opcode::constant: return 1 << std::countr_zero(static_cast<uint64_t>(instruction.immediate | kWidestAccess));
      case Opcode::buffer:
      case Opcode::scratch:
      case Opcode::shared: return kWidestAccess;
      case Opcode::advance: return std::min(of(0), of(1) * run_at(instruction.operands[0]).stride());
      case Opcode::apply: break;
      default: return 1;
    }
    if (instruction.function == Function::multiply) return std::min(of(0) * of(1), kWidestAccess);
    return instruction.function == Function::add ? std::min(of(0), of(1)) : 1;
  }

  Run run_at(Reg address) const {
    return {name(address), kernel_[address].type.element, base_of(kernel_, address).opcode == Opcode::shared,
            factors_[address.index]};
  }

  Names compute(const Instruction& instruction) {
    const auto& [opcode, type, operands, function, immediate, picks] = instruction;
    const auto word = [&](size_t position) { return declare(DType::u64, {format("launch_word({})", position)}); };
    switch (opcode) {
      case Opcode::constant: return Names(type.lanes, literal({type.element, static_cast<uint64_t>(immediate)}));
      case Opcode::parameter:
        // The one after the unit's own counts a CPU's threads.
        return immediate < signature_.parameters ? word(kFirstBuffer + signature_.buffers + immediate) : Names{};
      case Opcode::buffer: return word(kFirstBuffer + immediate);
      case Opcode::task: line(format("enter_task({});", name(operands[0]))); return {"task"};
      case Opcode::thread: return {"thread"};
      case Opcode::shared: return {"0ul"};
      case Opcode::scratch: return declare(DType::u64, {word(kScratchAddress)[0] + " + " + name(operands[0])});
      case Opcode::advance: return declare(DType::u64, {element_at(run_at(operands[0]), name(operands[1])).address});
      case Opcode::apply: return apply(instruction);
      case Opcode::splat: return Names(type.lanes, name(operands[0]));
      case Opcode::any: return declare(DType::boolean, {join(names(operands[0]), " || ")});
      case Opcode::mma: return mma(instruction);
      case Opcode::wgmma: return wgmma(instruction);
      case Opcode::await_sums: return await_sums(names(operands[0]));
      default: break;
    }
    Names lanes(type.lanes);
    for (int lane = 0; lane < type.lanes; ++lane) lanes[lane] = lane_of(instruction, lane);
    return lanes;
  }

  std::string lane_of(const Instruction& instruction, int lane) {
    const DType element = instruction.type.element;
    if (instruction.opcode == Opcode::lane_numbers) return literal(Scalar::of_integer(element, lane));
    const Names& first = names(instruction.operands[0]);
    if (instruction.opcode == Opcode::exchange)
      return declare(variable_type(element), format("exchange({}, {}u)", first[lane], instruction.immediate));
    if (instruction.opcode == Opcode::estimate)
      return declare("float",
                     format("rough_{}({})", instruction.function == Function::exp ? "exp2" : "inverse", first[lane]));
    expect(instruction.opcode == Opcode::shuffle, "a GPU's generators use only its instructions");
    const size_t pick = instruction.picks[lane];
    return pick < first.size() ? first[pick] : names(instruction.operands[1])[pick - first.size()];
  }

  Names apply(const Instruction& instruction) {
    const DType from = kernel_[instruction.operands.back()].type.element;
    const DType to = instruction.type.element;
    Names lanes;
    std::string previous;
    for (int lane = 0; lane < instruction.type.lanes; ++lane) {
      Names arguments;
      for (const Reg operand : instruction.operands) arguments.push_back(names(operand)[lane]);
      const std::string value = expression(instruction.function, arguments, from, to);
      if (value == arguments[0]) {
        lanes.push_back(value);
      } else {
        lanes.push_back(value == previous ? lanes.back() : declare(variable_type(to), value));
      }
      previous = value;
    }
    return lanes;
  }

  /// Each instruction multiplies two of the thread's rows by every fourth column of a block, along half the step.
  Names mma(const Instruction& instruction) {
    const Names sums = declare(DType::f32, names(instruction.operands[0]));
    const Names& left = names(instruction.operands[1]);
    const Names& right = names(instruction.operands[2]);
    const size_t columns = right.size() / 4;
    for (size_t word = 0; word < 4; word += 2) {
      for (size_t row = 0; row < left.size() / 4; row += 2) {
        for (size_t column = 0; column < columns; ++column) {
          const size_t upper = 2 * columns * row + column / 4 * 8 + column % 4;
          const size_t lower = upper + 2 * columns;
          const size_t a = 4 * row + word;
          const size_t b = 4 * column + word;
          line(format("mma(\"{}\", {}, {}, {}, {}, {}, {}, {}, {}, {}, {});",
                      name_of(static_cast<DType>(instruction.immediate)), sums[upper], sums[upper + 4], sums[lower],
                      sums[lower + 4], left[a], left[a + 4], left[a + 1], left[a + 5], right[b], right[b + 1]));
        }
      }
    }
    return sums;
  }

  /// Each instruction takes a quarter of the stage's depth, 32 bytes further along the lines.
  Names wgmma(const Instruction& instruction) {
    const Names sums = declare(DType::f32, names(instruction.operands[0]));
    const std::string_view element = name_of(static_cast<DType>(instruction.immediate));
    Names slots;
    for (size_t lane = 0; lane < sums.size(); ++lane) slots.push_back(format("%{}", lane));
    const std::string results = join(sums, ", ", [](const std::string& sum) { return format("\"+f\"({})", sum); });
    line("begin_wgmma();");
    nested("_Pragma(\"unroll\") for (uint part = 0; part < 128; part += 32)", [&] {
      line(format(
          R"(asm volatile("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{{2}}}, %{3}, %{4}, 1, 1, 1, 0, 0;")",
          2 * sums.size(), element, join(slots, ", "), sums.size(), sums.size() + 1));
      line(format(R"(             : {} : "l"(matrix({}, part)), "l"(matrix({}, part)));)", results,
                  name(instruction.operands[1]), name(instruction.operands[2])));
    });
    line("end_wgmma();");
    return sums;
  }

  Names await_sums(const Names& pending) {
    const Names sums = declare(DType::f32, pending);
    line("await_wgmma();");
    for (const std::string& sum : sums) line(format("settle({});", sum));
    return sums;
  }

  void copy(const Run& to, const Run& from, Reg guard) {
    const std::string condition = guard.valid() ? name(guard) : "true";
    if (from.alignment >= kWidestAccess) return line(format("copy({}, {}, {});", to.address, from.address, condition));
    const Names words = load_words(from, Names(kWidestAccess / from.stride(), condition));
    store(to, words, Names(words.size(), "true"));
  }

  Names act(const Instruction& instruction) {
    const std::vector<Reg>& operands = instruction.operands;
    const int lanes = instruction.type.lanes;
    switch (instruction.opcode) {
      case Opcode::load: return load(run_at(operands[0]), conditions(operands[1], operands[2], lanes));
      case Opcode::store: store(run_at(operands[0]), names(operands[1]), conditions(operands[2], {}, lanes)); break;
      case Opcode::gather:
      case Opcode::scatter: return one_by_one(instruction);
      case Opcode::prefetch: line(format("prefetch({});", name(operands[0]))); break;
      case Opcode::copy: copy(run_at(operands[0]), run_at(operands[1]), operands[2]); break;
      case Opcode::await_copies: line(format("await_copies({});", instruction.immediate)); break;
      case Opcode::barrier: line("synchronize();"); break;
      case Opcode::await: line("await_launch();"); break;
      case Opcode::fault:
        when(name(operands[0]), [&] {
          line(format("report({}u, {}, {});", instruction.immediate, name(operands[1]), name(operands[2])));
        });
        break;
      case Opcode::loop: loop(kernel_.loops[instruction.immediate], operands); break;
      default: unreachable("a variable belongs to its loop");
    }
    return {};
  }

  void loop(const Loop& parts, std::span<const Reg> operands) {
    for (size_t position = 0; position < parts.carried.size(); ++position) {
      const Reg initial = operands[position + 1];
      names_[parts.results[position].index] = names_[parts.carried[position].index] =
          declare(kernel_[initial].type.element, names(initial));
    }
    const std::string counter = "i" + std::to_string(variables_++);
    nested(format("for (int64_t {0} = 0; {0} < int64_t({1}); ++{0})", counter, name(operands[0])), [&] {
      names_[parts.counter.index] = declare(DType::u64, {"uint64_t(" + counter + ")"});
      block(parts.body);
      // A next value may be another carried one, so all are copied before any is set.
      std::vector<Names> next;
      for (const Reg reg : parts.next) next.push_back(declare(kernel_[reg].type.element, names(reg)));
      for (size_t position = 0; position < next.size(); ++position) {
        for (size_t lane = 0; lane < next[position].size(); ++lane)
          line(format("{} = {};", names(parts.carried[position])[lane], next[position][lane]));
      }
    });
  }

  static std::string all_of(const Names& conditions) {
    std::set<std::string> distinct(conditions.begin(), conditions.end());
    distinct.erase("true");
    if (distinct.contains("false")) return "false";
    return distinct.empty() ? "true" : join(distinct, " && ");
  }

  /// Whether each lane takes part.
  Names conditions(Reg mask, Reg guard, int lanes) const {
    Names result = mask.valid() ? names(mask) : Names(lanes, "true");
    for (size_t lane = 0; guard.valid() && lane < result.size(); ++lane)
      result[lane] = all_of({result[lane], name(guard)});
    return result;
  }

  static Run element_at(Run run, const std::string& offset) {
    run.address = format("{} + {} * {}ul", run.address, offset, run.stride());
    run.alignment = run.stride();
    return run;
  }

  /// Emits `move` for the pieces of a run that take part, with each one's offset and bytes. They are as wide as can be:
  /// where that is not known now, the code finds out.
  void for_pieces(const Run& run, const Names& conditions, const std::function<void(int, int)>& move) {
    const int bytes = run.stride() * static_cast<int>(conditions.size());
    const int widest = 1 << std::countr_zero(static_cast<unsigned>(bytes | kWidestAccess));
    const auto in_pieces = [&](int piece) {
      for (int offset = 0; offset < bytes; offset += piece) move(offset, piece);
    };
    const bool is_even = std::ranges::count(conditions, conditions[0]) == std::ssize(conditions);
    const bool may_be_whole = all_of(conditions) != "false" && !run.is_shared && widest > run.stride();
    if (is_even && (run.alignment >= widest || !may_be_whole))
      return when(conditions[0], [&] { in_pieces(std::max(std::min(run.alignment, widest), run.stride())); });
    const auto by_lanes = [&] {
      for (int lane = 0; lane < std::ssize(conditions); ++lane)
        when(conditions[lane], [&] { move(lane * run.stride(), run.stride()); });
    };
    if (!may_be_whole) return by_lanes();
    const std::string aligned =
        run.alignment >= widest ? "true" : format("({} & {}ul) == 0ul", run.address, widest - 1);
    when(all_of({all_of(conditions), aligned}), [&] { in_pieces(widest); });
    nested("else", by_lanes);
  }

  /// Nothing under a condition looks at what it has read, so that several such loads are in flight together.
  Names load_words(const Run& run, const Names& conditions) {
    const int lanes = static_cast<int>(conditions.size());
    const Names words = declare(DType::u32, Names((lanes * run.stride() + 3) / 4, "0u"));
    for_pieces(run, conditions, [&](int offset, int bytes) {
      const std::string read = run.call("load", bytes, offset) + ")";
      if (bytes < 4) return line(format("{} |= {} << {};", words[offset / 4], read, offset % 4 * 8));
      if (bytes == 4) return line(format("{} = {};", words[offset / 4], read));
      const std::string vector = declare(format("uvec{}", bytes / 4), read);
      for (int word = 0; word < bytes / 4; ++word)
        line(format("{} = {}.{};", words[offset / 4 + word], vector, kComponents[word]));
    });
    return words;
  }

  Names load(const Run& run, const Names& conditions) {
    const Names words = load_words(run, conditions);
    Names elements;
    for (int offset = 0; offset < std::ssize(conditions) * run.stride(); offset += run.stride()) {
      std::string bits = words[offset / 4];
      if (run.stride() == 8) bits = format("(uint64_t({}) | uint64_t({}) << 32)", bits, words[offset / 4 + 1]);
      if (offset % 4 != 0) bits = format("{} >> {}", bits, offset % 4 * 8);
      const std::string value = from_bits(bits, run.element);
      elements.push_back(value == words[offset / 4] ? value : declare(variable_type(run.element), value));
    }
    return elements;
  }

  void store(const Run& run, const Names& elements, const Names& conditions) {
    const int stride = run.stride();
    for_pieces(run, conditions, [&](int offset, int bytes) {
      Names words((bytes + 3) / 4);
      for (int place = 0; place < bytes; place += stride) {
        const std::string bits = to_bits(elements[(offset + place) / stride], run.element);
        if (stride == 8) words[place / 4 + 1] = format("uint({} >> 32)", bits);
        words[place / 4] += place % 4 == 0 ? format("uint({})", bits) : format(" | {} << {}", bits, place % 4 * 8);
      }
      line(format("{}, {});", run.call("store", bytes, offset), join(words, ", ")));
    });
  }

  Names one_by_one(const Instruction& instruction) {
    const std::vector<Reg>& operands = instruction.operands;
    const Names mask = conditions(operands.back(), {}, instruction.type.lanes);
    Names elements;
    for (size_t lane = 0; lane < mask.size(); ++lane) {
      const Run run = element_at(run_at(operands[0]), names(operands[1])[lane]);
      if (instruction.opcode == Opcode::gather) {
        elements.push_back(load(run, {mask[lane]})[0]);
      } else {
        store(run, {names(operands[2])[lane]}, {mask[lane]});
      }
    }
    return elements;
  }

  const Kernel& kernel_;
  const Signature& signature_;
  const Device& device_;
  std::vector<Names> names_;
  std::vector<int> factors_;  ///< What `known_factor` gave for each instruction.
  std::string text_;
  std::string indent_ = "  ";
  int variables_ = 0;
};

}  // namespace

std::string emit(const Kernel& kernel, const Signature& signature, const Device& device) {
  const std::string statements = Emitter(kernel, signature, device).run();
  return device.dialect == Dialect::cuda ? cuda_frame(statements, kernel, signature)
                                         : glsl_frame(statements, kernel, signature, device);
}

}  // namespace tenon::gpu
