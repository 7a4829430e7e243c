// How a batch is divided into parts, and those among the ranks.
#pragma once

#include <memory>

#include "dist/choice.h"
#include "train/step.h"

namespace tenon::train {

/// The ranks that train together under that choice of `--parallel`, or null if this process trains alone.
dist::World* training_world(const std::string& parallel);

/// The most rows that one run takes. The parts of a batch are as large as that, but for the last, and there are at most
/// `accumulate` of them, rounded up to a multiple of `ranks`.
size_t part_size(size_t rows, const lang::TrainSettings& settings, size_t ranks);

/// For planning: each rank's work in one step on `sizes`, which has the rows of the whole batch.
dist::Divider divide_step(std::shared_ptr<lang::TrainingProgram> program, int64_t steps, const CompileOptions& options,
                          const SymbolValues& sizes);

}  // namespace tenon::train
