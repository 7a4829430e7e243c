#include "train/ranks.h"

#include <algorithm>
#include <mutex>

#include "dist/split_model.h"
#include "support/error.h"

namespace tenon::train {
namespace {

void check_split(const std::string& name) {
  if (name == "tensor" || name == "pipeline") fail("training takes a data split, not a {} split", name);
}

}  // namespace

dist::World* training_world(const std::string& parallel) {
  check_split(parallel);
  return dist::world_for({parallel});
}

size_t part_size(size_t rows, const lang::TrainSettings& settings, size_t ranks) {
  const size_t rounds = (std::min<size_t>(settings.accumulate, rows) - 1) / ranks + 1;
  return (rows - 1) / (rounds * ranks) + 1;
}

dist::Divider divide_step(std::shared_ptr<lang::TrainingProgram> program, int64_t steps, const CompileOptions& options,
                          const SymbolValues& sizes) {
  return [=, program = std::move(program), writing = std::make_shared<std::mutex>()](const std::string& split,
                                                                                     const dist::Team& given) {
    check_split(split);
    const dist::Team team = split == "none" ? dist::Team{} : given;
    const std::scoped_lock lock(*writing);
    const StepOptions step{steps, program->settings().accumulate > team.ranks, team};
    dist::Task task{dist::splittable(step_blueprint(*program, step), options), sizes};
    int64_t& rows = task.sizes.at(to_string(program->batch()));
    const int64_t whole = std::exchange(rows, static_cast<int64_t>(part_size(rows, program->settings(), team.ranks)));
    task.runs = (whole - 1) / (rows * team.ranks) + 1;
    return task;
  };
}

}  // namespace tenon::train
