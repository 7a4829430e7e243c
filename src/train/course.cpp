#include "train/course.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "dist/fingerprint.h"
#include "support/display.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/output_file.h"

namespace tenon::train {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kLongestUnsaved = 5min;
/// An epoch ends with a checkpoint if training has taken this many times as long as the last one took to write.
constexpr int kWorkPerSaving = 20;
constexpr auto kBarPause = 100ms;
constexpr std::string_view kTable = ".loss.csv";
constexpr std::string_view kDrawing = ".loss.svg";
/// These decide which rows a step gets, so a course cannot go on with others.
constexpr std::string_view kFixedChoices[] = {"data", "seed", "batch_size", "validation"};

std::string beside(const std::string& output, std::string_view ending) {
  return fs::path(output).replace_extension().string().append(ending);
}

/// The checkpoint's path, once every path has been checked.
std::string checked_paths(const CourseOptions& options) {
  if (!options.output.empty()) check_weights_path(options.output);
  const bool is_beside = options.checkpoint.empty() && !options.output.empty();
  std::string checkpoint = is_beside ? beside(options.output, ".checkpoint.safetensors") : options.checkpoint;
  if (checkpoint.empty() && options.resume) fail("to resume, give the output or the checkpoint of the earlier run");
  if (checkpoint.empty()) return checkpoint;
  check_writable(checkpoint);
  const auto real = [](const std::string& path) { return fs::weakly_canonical(fs::absolute(path)); };
  if (options.output.empty()) return checkpoint;
  for (const std::string& other : {options.output, beside(options.output, kTable), beside(options.output, kDrawing)}) {
    if (real(checkpoint) == real(other))
      fail("the checkpoint needs a file of its own, but training writes {} too", other);
  }
  return checkpoint;
}

std::optional<Dataset> validation_set(const lang::TrainingProgram& program, const CourseOptions& options) {
  if (!options.validation_data) return std::nullopt;
  if (options.validation != 0) fail("validate either on a share of the data or on other data, not on both");
  try {
    return Dataset(program.arrays(), *options.validation_data);
  } catch (const Error& error) {
    fail("in the data for validation: {}", error.what());
  }
}

bool is_finite(const Tensor& tensor) {
  if (tensor.dtype() == DType::f32) {
    const auto* numbers = reinterpret_cast<const float*>(tensor.data());
    return std::all_of(numbers, numbers + tensor.count(), [](float number) { return std::isfinite(number); });
  }
  for (int64_t position = 0; is_float(tensor.dtype()) && position < tensor.count(); ++position) {
    if (!std::isfinite(tensor.at(position).to_double())) return false;
  }
  return true;
}

std::string progress_bar(int64_t done, int64_t steps, double loss, double seconds_per_step) {
  constexpr int kCells = 24;
  const auto filled = static_cast<size_t>(static_cast<double>(done) / static_cast<double>(steps) * kCells);
  const auto left = std::llround(seconds_per_step * static_cast<double>(steps - done));
  return fmt::format("[{:.<{}}] step {}/{}  loss {:.4f}  {}:{:02} left", std::string(filled, '#'), kCells, done, steps,
                     loss, left / 60, left % 60);
}

}  // namespace

Syllabus::Syllabus(int64_t rows, const lang::TrainSettings& settings, const CourseOptions& options, uint64_t seed)
    : batch_size_(settings.batch_size), steps_(options.steps), seed_(seed) {
  const double share = options.validation;
  if (!(share >= 0 && share < 1)) fail("validation must be at least 0 and below 1, but is {}", share);
  const int64_t held = share > 0 ? std::max<int64_t>(std::llround(share * static_cast<double>(rows)), 1) : 0;
  if (held == rows) fail("validation would hold out all of the {}", counted(rows, "row"));
  const Rows order = shuffled(all_rows(rows), hash_combine(hash_bytes("validation"), seed));
  held_out_.assign(order.begin(), order.begin() + held);
  learned_.assign(order.begin() + held, order.end());
  if (steps_ == 0 && __builtin_mul_overflow(settings.epochs, steps_per_epoch(), &steps_))
    fail("{} epochs have too many steps to count", settings.epochs);
}

std::span<const int64_t> Syllabus::batch(int64_t done) {
  const int64_t epoch = done / steps_per_epoch();
  if (std::exchange(epoch_, epoch) != epoch) order_ = shuffled(learned_, hash_combine(hash_combine(seed_, epoch), 0));
  const std::span<const int64_t> rest = std::span(order_).subspan(done % steps_per_epoch() * batch_size_);
  return rest.first(std::min<size_t>(rest.size(), batch_size_));
}

Course::Course(const Subject& subject, std::span<const NamedTensor> data, const CourseOptions& options)
    : Course(subject.open(data), subject, data, options) {}

Course::Course(std::unique_ptr<lang::TrainingProgram> program, const Subject& subject,
               std::span<const NamedTensor> data, const CourseOptions& options)
    : options_(options),
      checkpoint_(checked_paths(options)),
      data_(program->arrays(), data),
      validation_(validation_set(*program, options)),
      syllabus_(data_.size(), program->settings(), options, subject.program.seed),
      trainer_(std::move(program), subject, syllabus_.steps()),
      recipe_(trainer_.program().settings().recipe) {
  const std::string batch = to_string(trainer_.program().batch());
  if (subject.options.dims.contains(batch)) {
    const size_t last = syllabus_.batch(std::min(syllabus_.steps(), syllabus_.steps_per_epoch()) - 1).size();
    if (last != syllabus_.batch(0).size())
      fail("{} cannot be fixed, since an epoch's last batch has only {}", batch,
           counted(static_cast<int64_t>(last), "row"));
  }
  recipe_["data"] = fmt::format("{} with the hash {:016x}", counted(data_.size(), "row"), data_.fingerprint());
  recipe_["seed"] = std::to_string(subject.program.seed);
  recipe_["batch_size"] = std::to_string(trainer_.program().settings().batch_size);
  recipe_["validation"] = fmt::format("{}", options.validation);
  recipe_["steps"] = std::to_string(syllabus_.steps());
  if (subject.world == nullptr) return;
  for (const auto& [name, value] : recipe_) subject.world->agree(name, value);
  subject.world->agree("data for validation", validation_ ? std::to_string(validation_->fingerprint()) : "");
}

bool Course::on_any_rank(bool holds) const {
  if (trainer_.world() == nullptr) return holds;
  return std::ranges::count(trainer_.world()->gather(holds ? "yes" : ""), "yes") > 0;
}

void Course::resume(const Audience& audience) {
  if (!fs::exists(checkpoint_))
    return audience.say(fmt::format("there is no {} yet, so training starts from the beginning", checkpoint_));
  Checkpoint checkpoint = load_checkpoint(checkpoint_);
  std::string changes;
  try {
    for (const auto& [name, value] : recipe_) {
      const std::string& before = checkpoint.recipe[name];
      if (before == value) continue;
      if (std::ranges::count(kFixedChoices, name) > 0) fail("its {} was {}, but is now {}", name, before, value);
      changes += fmt::format("; {} changes from {} to {}", name, before, value);
    }
    trainer_.restore(checkpoint.snapshot);
    history_ = std::move(checkpoint.history);
    if (trainer_.steps() != done()) fail("it is damaged: it has {} losses for {} steps", done(), trainer_.steps());
    if (done() > syllabus_.steps()) fail("it is at step {}, but training ends at step {}", done(), syllabus_.steps());
  } catch (const Error& error) {
    fail("cannot resume from {}: {}", checkpoint_, error.what());
  }
  saved_ = done();
  audience.say(fmt::format("resuming after step {} of {}{}", done(), syllabus_.steps(), changes));
}

void Course::abandon(const std::string& reason) const {
  write_curve();
  const std::string kept = fmt::format("{} keeps the state after step {}", checkpoint_, saved_);
  fail("{}\n{}", reason, saved_ > 0 ? kept : "there is no checkpoint from before that");
}

void Course::take_step() {
  const std::span<const int64_t> rows = syllabus_.batch(done());
  StepResult result;
  try {
    result = trainer_.step(data_, rows);
  } catch (const Error& error) {
    const std::optional<int64_t> row = trainer_.find_failing_row(data_, rows);
    abandon(fmt::format("step {} failed{}:\n{}", done() + 1, row ? fmt::format(" on row {} of the data", *row) : "",
                        error.what()));
  }
  if (std::isfinite(result.loss)) return history_.steps.push_back(result);
  const std::string culprit = data_.find_non_finite(rows);
  abandon(fmt::format("the loss is {} at step {}, in epoch {}; {}", std::isnan(result.loss) ? "NaN" : "infinite",
                      done() + 1, done() / syllabus_.steps_per_epoch() + 1,
                      culprit.empty() ? "a lower lr, or clipping, may help" : culprit));
}

void Course::end_epoch(const Audience& audience) {
  const int64_t length = syllabus_.steps_per_epoch();
  const int64_t epoch = (done() - 1) / length;
  double loss = 0;
  for (const StepResult& step : std::span(history_.steps).subspan(epoch * length)) loss += step.loss;
  std::string line = fmt::format("epoch {}/{}  loss {:.4f}", epoch + 1, (syllabus_.steps() - 1) / length + 1,
                                 loss / static_cast<double>(done() - epoch * length));
  if (validation_ || !syllabus_.held_out().empty()) {
    const Evaluation& held = history_.evaluations[done()] =
        validation_ ? trainer_.evaluate_together(*validation_, all_rows(validation_->size()))
                    : trainer_.evaluate_together(data_, syllabus_.held_out());
    line += fmt::format("  validation loss {:.4f}", held.loss);
    if (held.accuracy) line += fmt::format("  accuracy {:.2f}%", *held.accuracy * 100);
  }
  audience.say(line);
}

bool Course::is_checkpoint_due() const {
  if (options_.checkpoint_every > 0) return done() % options_.checkpoint_every == 0;
  const Clock::duration unsaved = Clock::now() - saved_at_;
  return unsaved > kLongestUnsaved || (done() % syllabus_.steps_per_epoch() == 0 && unsaved > kWorkPerSaving * saving_);
}

void Course::save() {
  const Clock::time_point start = Clock::now();
  // A step whose loss was still a number may have spoilt the weights.
  for (const auto& [name, tensor] : trainer_.model().state()) {
    if (std::ranges::count(trainer_.program().weights(), name, &lang::Weight::name) > 0 && !is_finite(tensor))
      abandon(fmt::format("'{}' is NaN or infinite after step {}; a lower lr, or clipping, may help", name, done()));
  }
  if (!checkpoint_.empty()) {
    if (writes_files()) save_checkpoint(checkpoint_, {trainer_.snapshot(), history_, recipe_});
    saved_ = done();
  }
  write_curve();
  saved_at_ = Clock::now();
  saving_ = saved_at_ - start;
}

void Course::write_curve() const {
  if (options_.output.empty() || !writes_files()) return;
  write_file(beside(options_.output, kTable), curve_csv(history_, syllabus_.steps_per_epoch()));
  write_file(beside(options_.output, kDrawing), curve_svg(history_));
}

void Course::begin(const Audience& audience) {
  if (options_.resume) {
    resume(audience);
  } else if (writes_files() && fs::is_regular_file(checkpoint_)) {
    // Left where it is, it would be lost, or be taken for this course's if that ended before its first checkpoint.
    std::error_code failure;
    fs::rename(checkpoint_, checkpoint_ + ".old", failure);
    if (failure) fail("cannot move {} aside: {}", checkpoint_, failure.message());
    audience.say(fmt::format("starting anew; the last checkpoint is now {}.old", checkpoint_));
  }
  if (trainer_.world() != nullptr)
    trainer_.world()->agree("checkpoints; all must see one file",
                            options_.resume ? dist::fingerprint(trainer_.snapshot()) : "");
}

bool Course::run(const Audience& given) {
  Audience audience = given;
  if (!writes_files()) audience.say = audience.show = [](const std::string&) {};
  begin(audience);
  const int64_t first = done();
  const Clock::time_point start = saved_at_ = Clock::now();
  for (Clock::time_point shown = start; done() < syllabus_.steps();) {
    take_step();
    const bool is_last = done() == syllabus_.steps();
    if (is_last || done() % syllabus_.steps_per_epoch() == 0) end_epoch(audience);
    const bool is_stopped = on_any_rank(!is_last && audience.is_stopped());
    if (on_any_rank(is_last || is_stopped || (writes_files() && is_checkpoint_due()))) save();
    // No rank may end, and so end the others, before the checkpoint is written.
    if (is_stopped) return !on_any_rank(true);
    if (is_last || Clock::now() < shown + kBarPause) continue;
    shown = Clock::now();
    const double seconds = std::chrono::duration<double>(shown - start).count() / static_cast<double>(done() - first);
    audience.show(progress_bar(done(), syllabus_.steps(), history_.steps.back().loss, seconds));
  }
  if (done() == first) write_curve();
  if (!options_.output.empty() && writes_files()) save_weights(options_.output, trainer_.weights());
  return true;
}

}  // namespace tenon::train
