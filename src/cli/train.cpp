// `tenon train`: trains a program by its `train` block.
#include <csignal>
#include <filesystem>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/train_arguments.h"
#include "train/ranks.h"

namespace tenon::cli {
namespace {

/// While it lives, the first Ctrl-C or request to end is only noted. A second one ends the process.
class Interruptions {
 public:
  Interruptions() {
    received = 0;
    struct sigaction noting{};
    noting.sa_handler = [](int number) { received = number; };
    noting.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &noting, &interrupt_);
    sigaction(SIGTERM, &noting, &terminate_);
  }
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions() {
    sigaction(SIGINT, &interrupt_, nullptr);
    sigaction(SIGTERM, &terminate_, nullptr);
  }

  static inline volatile std::sig_atomic_t received = 0;

 private:
  struct sigaction interrupt_{};
  struct sigaction terminate_{};
};

void refuse_to_overwrite(const std::string& written, std::span<const std::string> read) {
  std::error_code missing;
  for (const std::string& path : read) {
    if (std::filesystem::equivalent(written, path, missing))
      misuse("training reads {}, so it cannot write there", path);
  }
}

}  // namespace

void train_command(Parser& parser) {
  ModelArguments model;
  TrainArguments training;
  train::CourseOptions& options = training.course;
  std::string validation_data;
  std::string parallel = "auto";
  parser.add({"-o,--output", "FILE", "The weights, as .safetensors or .npz; the curve and a checkpoint go beside them"},
             options.output);
  training.declare(parser);
  parser.add({"--validation-data", "FILE", "Other rows to validate on"}, validation_data);
  parser.flag("--resume", "Go on from the checkpoint, if there is one", options.resume);
  parser.add({"--checkpoint", "FILE", "Another place for the checkpoint"}, options.checkpoint);
  parser.add({"--checkpoint-every", "N", "Steps between checkpoints; by default, an epoch or five minutes"},
             [&](const std::string& text) {
               options.checkpoint_every = whole_number("--checkpoint-every", text, 1, INT64_MAX);
             });
  model.declare_model(parser, "Compile for this size alone");
  model.declare_compilation(parser);
  parser.add(choice({"--parallel", "SPLIT", "How the ranks of mpirun share the work; only the batch can be split"},
                    "split", dist::parallel_names()),
             parallel);
  parser.parse();

  if (training.data.empty()) misuse("say what to learn from, as in --data FILE.npz");
  if (options.output.empty()) misuse("say where the weights go, as in -o FILE.safetensors");
  const std::string read[] = {model.path, training.data, validation_data};
  for (const std::string& written : {options.output, options.checkpoint}) refuse_to_overwrite(written, read);
  const std::vector<NamedTensor> data = with_progress("reading", [&] { return train::read_data(training.data); });
  if (!validation_data.empty()) options.validation_data = train::read_data(validation_data);
  train::Subject subject = training.subject(model);
  subject.world = train::training_world(parallel);
  train::Course course = with_progress("compiling", [&] { return train::Course(subject, data, options); });

  const Interruptions interruptions;
  const bool has_ended = course.run({note, show_status, [] { return Interruptions::received != 0; }});
  if (subject.world != nullptr && subject.world->rank() > 0) return;
  if (has_ended) return print(fmt::format("wrote {} after step {}\n", options.output, course.trainer().steps()));
  const std::string stop = fmt::format("stopped after step {}; --resume goes on from {}", course.trainer().steps(),
                                       course.checkpoint_path());
  // It was another rank that got the signal.
  if (Interruptions::received == 0) throw Error(stop);
  note("tenon: " + stop);
  // The handler has reset itself, so the process ends as the signal would have ended it.
  std::raise(Interruptions::received);
}

}  // namespace tenon::cli
