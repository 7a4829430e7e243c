// Training from start to end: epochs of shuffled batches, validation, checkpoints, and the files that it leaves.
#pragma once

#include <chrono>
#include <functional>

#include "train/checkpoint.h"

namespace tenon::train {

struct CourseOptions {
  std::string output;            ///< The file of weights, beside which the curve goes. It may be empty.
  std::string checkpoint;        ///< By default it is beside the output.
  int64_t checkpoint_every = 0;  ///< In steps. By default, checkpoints go by epochs and by the clock.
  bool resume = false;
  int64_t steps = 0;      ///< Instead of the block's epochs.
  double validation = 0;  ///< The share of the rows that is held out.
  std::optional<std::vector<NamedTensor>> validation_data;
};

/// Whoever follows a course.
struct Audience {
  std::function<void(const std::string&)> say;   ///< A line to keep.
  std::function<void(const std::string&)> show;  ///< A progress bar, which the next line or bar replaces.
  std::function<bool()> is_stopped;              ///< Is asked after each step.
};

/// Which rows each step learns from.
class Syllabus {
 public:
  Syllabus(int64_t rows, const lang::TrainSettings& settings, const CourseOptions& options, uint64_t seed);

  int64_t steps() const { return steps_; }
  int64_t steps_per_epoch() const { return (std::ssize(learned_) - 1) / batch_size_ + 1; }
  const Rows& held_out() const { return held_out_; }
  /// The batch that follows `done` steps. It is valid until the next call.
  std::span<const int64_t> batch(int64_t done);

 private:
  Rows learned_;
  Rows held_out_;
  int64_t batch_size_;
  int64_t steps_;
  uint64_t seed_;
  int64_t epoch_ = -1;  ///< That of `order_`.
  Rows order_;
};

class Course {
 public:
  /// Checks the program, the data and the paths, then compiles the step.
  Course(const Subject& subject, std::span<const NamedTensor> data, const CourseOptions& options);

  /// Trains and writes the files. If the audience stops it, it saves a checkpoint and gives false. Of several ranks,
  /// the first alone writes and speaks.
  bool run(const Audience& audience);

  const Trainer& trainer() const { return trainer_; }
  const History& history() const { return history_; }
  const std::string& checkpoint_path() const { return checkpoint_; }

 private:
  using Clock = std::chrono::steady_clock;

  Course(std::unique_ptr<lang::TrainingProgram> program, const Subject& subject, std::span<const NamedTensor> data,
         const CourseOptions& options);

  int64_t done() const { return std::ssize(history_.steps); }
  bool writes_files() const { return trainer_.world() == nullptr || trainer_.world()->rank() == 0; }
  /// Whether `holds` does on any rank. All wait here for each other.
  bool on_any_rank(bool holds) const;
  void begin(const Audience& audience);
  void resume(const Audience& audience);
  void take_step();
  void end_epoch(const Audience& audience);
  bool is_checkpoint_due() const;
  void save();
  void write_curve() const;
  [[noreturn]] void abandon(const std::string& reason) const;

  CourseOptions options_;
  std::string checkpoint_;
  Dataset data_;
  std::optional<Dataset> validation_;
  Syllabus syllabus_;
  Trainer trainer_;
  Recipe recipe_;
  History history_;
  int64_t saved_ = 0;  ///< The steps in the checkpoint.
  Clock::time_point saved_at_;
  Clock::duration saving_{};  ///< How long the last one took to write.
};

}  // namespace tenon::train
