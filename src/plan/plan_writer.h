// Assembling the tables of a plan: frames of sizes, their checks, and instructions.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "plan/size_program.h"

namespace tenon {

/// `text`, which may hold a user's names, without anything that the runtime would take for a mark.
std::string unmarked(std::string text);
/// A message in the form of a requirement's, located and with the runtime's marks.
std::string marked(const Origin& origin, const std::string& message);

/// There is always one open frame, which takes the sizes and checks that are asked for.
class PlanWriter {
 public:
  explicit PlanWriter(const Graph& graph);

  SizeProgram& sizes() { return sizes_; }
  runtime::PlanHeader& header() { return header_; }

  template <typename Range>
  runtime::Table table(const Range& records) {
    return table(records.data(), records.size(), sizeof(typename Range::value_type));
  }
  /// A table of sizes that the runtime will collect.
  runtime::Table slots(const std::vector<runtime::Slot>& slots);
  std::vector<runtime::Slot> slots_of(const Shape& sizes);

  void check(const runtime::Check& check) { checks_.push_back(check); }
  void need_scratch(const Size& bytes);
  /// Closes the frame, and adds the instruction that enters a new one.
  void start_frame();

  /// Adds an instruction, which stays where the result points until the next is added.
  runtime::Instruction& add(runtime::Opcode opcode, const std::vector<int32_t>& buffers = {},
                            const std::vector<runtime::Slot>& sizes = {});
  /// The number of the next instruction.
  int32_t next() const { return static_cast<int32_t>(instructions_.size()); }
  /// Makes the jump with this number go to the next instruction.
  void land(int32_t jump) { instructions_[jump].code = next(); }

  /// The plan, in words so that it is aligned.
  std::vector<uint64_t> finish() &&;

 private:
  runtime::Table table(const void* records, size_t count, size_t each);
  void open_frame();
  void close_frame();

  SizeProgram sizes_;
  runtime::PlanHeader header_{runtime::kPlanMagic, runtime::kPlanVersion};
  std::vector<uint64_t> words_ = std::vector<uint64_t>((sizeof header_ + 7) / 8);
  std::vector<runtime::Instruction> instructions_;
  std::vector<runtime::Frame> frames_;
  // Of the open frame.
  std::vector<runtime::Check> checks_;
  std::set<runtime::Slot> scratches_;
};

}  // namespace tenon
