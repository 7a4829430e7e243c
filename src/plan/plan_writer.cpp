#include "plan/plan_writer.h"

#include <algorithm>
#include <utility>

#include "plan/memory.h"
#include "support/error.h"

namespace tenon {

using runtime::Slot;

std::string unmarked(std::string text) {
  std::ranges::replace_if(text, [](unsigned char character) { return character <= runtime::kGivenShape; }, '?');
  return text;
}

std::string marked(const Origin& origin, const std::string& message) {
  std::string text = unmarked(message);
  for (const auto& [mark, value] : {std::pair("{0}", runtime::kFirstValue), std::pair("{1}", runtime::kSecondValue)}) {
    if (const size_t at = text.find(mark); at != std::string::npos) text.replace(at, 3, 1, static_cast<char>(value));
  }
  return locate(origin ? std::make_shared<Source>(Source{unmarked(origin->label), unmarked(origin->context)}) : nullptr,
                text);
}

PlanWriter::PlanWriter(const Graph& graph) : sizes_(graph) {
  open_frame();
  frames_[0].first = 0;
}

runtime::Table PlanWriter::table(const void* records, size_t count, size_t each) {
  const size_t first = words_.size();
  words_.resize(first + (count * each + 7) / 8);
  if (words_.size() > UINT32_MAX / 8) fail("the model's plan would be larger than 4 GiB");
  if (count > 0) std::memcpy(words_.data() + first, records, count * each);
  return {static_cast<uint32_t>(first * 8), static_cast<uint32_t>(count)};
}

runtime::Table PlanWriter::slots(const std::vector<Slot>& slots) {
  header_.most_sizes = std::max<uint32_t>(header_.most_sizes, slots.size());
  return table(slots);
}

std::vector<Slot> PlanWriter::slots_of(const Shape& sizes) {
  std::vector<Slot> result;
  for (const Size& size : sizes) result.push_back(sizes_.slot(size));
  return result;
}

void PlanWriter::need_scratch(const Size& bytes) {
  const Slot slot = sizes_.aligned(sizes_.slot(bytes), kBufferAlignment);
  Slot& most = frames_.back().scratch_bytes;
  if (scratches_.insert(slot).second) most = sizes_.step(runtime::kSizeMax, most, slot);
}

void PlanWriter::open_frame() {
  frames_.push_back({.first = sizes_.end()});
  frames_.back().scratch_bytes = sizes_.slot(runtime::kLeastScratch);
}

void PlanWriter::close_frame() {
  frames_.back().end = sizes_.end();
  frames_.back().checks = table(std::exchange(checks_, {}));
  scratches_.clear();
}

void PlanWriter::start_frame() {
  close_frame();
  add(runtime::kEnterFrame).code = static_cast<int32_t>(frames_.size());
  open_frame();
}

runtime::Instruction& PlanWriter::add(runtime::Opcode opcode, const std::vector<int32_t>& buffers,
                                      const std::vector<Slot>& sizes) {
  header_.most_buffers = std::max<uint32_t>(header_.most_buffers, buffers.size());
  return instructions_.emplace_back(
      runtime::Instruction{.opcode = opcode, .buffers = table(buffers), .sizes = slots(sizes)});
}

std::vector<uint64_t> PlanWriter::finish() && {
  close_frame();
  header_.frames = table(frames_);
  header_.instructions = table(instructions_);
  header_.sizes = table(sizes_.steps());
  std::memcpy(words_.data(), &header_, sizeof header_);
  return std::move(words_);
}

}  // namespace tenon
