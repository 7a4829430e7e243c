#include "core/trainer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <mutex>

#include "cli/console.h"
#include "core/arrays.h"
#include "core/model.h"
#include "core/text.h"
#include "driver/report.h"
#include "support/error.h"
#include "train/course.h"
#include "train/ranks.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

/// The arrays of a file or of a dict, which stay valid while this lives.
struct Arrays {
  std::vector<nb::object> keepers;
  std::vector<NamedTensor> tensors;

  explicit Arrays(nb::handle source) {
    if (source.is_none()) return;
    if (nb::isinstance<nb::bytes>(source)) {
      tensors = train::read_data(path_of(nb::borrow<nb::bytes>(source)));
      return;
    }
    for (const auto [key, value] : nb::cast<nb::dict>(source)) {
      const std::string name = nb::str(key).c_str();
      HeldTensor held = from_python(value, name);
      keepers.push_back(std::move(held.keeper));
      tensors.push_back({name, std::move(held.tensor)});
    }
  }
};

nb::dict as_dict(const std::vector<NamedTensor>& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[to_python(name)] = to_numpy(tensor.clone());
  return arrays;
}

nb::tuple as_tuple(const train::Evaluation& evaluation) { return nb::make_tuple(evaluation.loss, evaluation.accuracy); }

class BoundTrainer {
 public:
  BoundTrainer(const train::Subject& subject, nb::handle sample, int64_t steps) {
    const Arrays arrays(sample);
    const nb::gil_scoped_release released;
    trainer_ = std::make_unique<train::Trainer>(subject.open(arrays.tensors), subject, steps);
  }

  /// What `work` gives for the trainer, without the GIL and with other threads kept out.
  template <typename Work>
  auto use(const Work& work) {
    const nb::gil_scoped_release released;
    const std::scoped_lock held(mutex_);
    return work(*trainer_);
  }

  /// The same for a member that takes every row of `source`.
  template <typename Result>
  Result with_rows(nb::handle source, Result (train::Trainer::*work)(const train::Dataset&, std::span<const int64_t>),
                   bool is_together = false) {
    const Arrays arrays(source);
    return use([&](train::Trainer& trainer) {
      const train::Dataset data(trainer.program().arrays(), arrays.tensors);
      if (trainer.world() != nullptr && is_together)
        trainer.world()->agree("batches", std::to_string(data.fingerprint()));
      return (trainer.*work)(data, train::all_rows(data.size()));
    });
  }

  const Model& model() const { return trainer_->model(); }

 private:
  std::unique_ptr<train::Trainer> trainer_;
  std::mutex mutex_;
};

nb::tuple run_course(const train::Subject& subject, nb::handle data, nb::handle validation_data,
                     train::CourseOptions options, bool verbose) {
  const Arrays arrays(data);
  const Arrays validation(validation_data);
  if (!validation_data.is_none()) options.validation_data = validation.tensors;
  std::optional<nb::python_error> interruption;
  const train::Audience audience{.say =
                                     [&](const std::string& line) {
                                       if (!verbose) return;
                                       cli::show_status("");
                                       const nb::gil_scoped_acquire acquired;
                                       nb::print(to_python(line), {}, nb::module_::import_("sys").attr("stderr"));
                                     },
                                 .show = [&](const std::string& bar) { verbose ? cli::show_status(bar) : void(); },
                                 .is_stopped =
                                     [&] {
                                       const nb::gil_scoped_acquire acquired;
                                       if (PyErr_CheckSignals() != 0) interruption.emplace();
                                       return interruption.has_value();
                                     }};
  std::optional<train::Course> course;
  bool has_ended = false;
  {
    const nb::gil_scoped_release released;
    has_ended = course.emplace(subject, arrays.tensors, options).run(audience);
  }
  if (interruption) throw nb::python_error(std::move(*interruption));
  if (!has_ended) fail("another rank has stopped the training");
  nb::list steps;
  for (const auto& [loss, rate] : course->history().steps) steps.append(nb::make_tuple(loss, rate));
  nb::dict evaluations;
  for (const auto& [step, held] : course->history().evaluations) evaluations[nb::int_(step)] = as_tuple(held);
  return nb::make_tuple(as_dict(course->trainer().weights()), steps, evaluations);
}

void bind_records(nb::module_& module) {
  const auto subject = [](train::Subject* self, const nb::bytes& path, const lang::Options& program,
                          const CompileOptions& options, std::map<std::string, std::string> settings,
                          std::optional<double> rate, const std::string& parallel) {
    new (self)
        train::Subject{path_of(path), program, {std::move(settings), rate}, options, train::training_world(parallel)};
  };
  nb::class_<train::Subject>(module, "Subject")
      .def("__init__", subject, "path"_a, "program"_a, "options"_a, "settings"_a, "rate"_a.none(),
           "parallel"_a = "none");
  const auto course = [](train::CourseOptions* self, const nb::bytes& output, const nb::bytes& checkpoint,
                         int64_t every, bool resume, int64_t steps, double validation) {
    new (self) train::CourseOptions{path_of(output), path_of(checkpoint), every, resume, steps, validation};
  };
  nb::class_<train::CourseOptions>(module, "CourseOptions")
      .def("__init__", course, "output"_a, "checkpoint"_a, "checkpoint_every"_a, "resume"_a, "steps"_a, "validation"_a);
}

}  // namespace

void bind_trainer(nb::module_& module) {
  using train::Trainer;
  bind_records(module);
  const auto step = [](BoundTrainer& self, nb::handle batch) {
    return self.with_rows(batch, &Trainer::step, /*is_together=*/true).loss;
  };
  const auto evaluate = [](BoundTrainer& self, nb::handle data) {
    return as_tuple(self.with_rows(data, &Trainer::evaluate));
  };
  const auto weights = [](BoundTrainer& self) {
    return as_dict(self.use([](Trainer& trainer) { return trainer.weights(); }));
  };
  const auto snapshot = [](BoundTrainer& self) {
    return as_dict(self.use([](Trainer& trainer) { return trainer.snapshot(); }));
  };
  const auto restore = [](BoundTrainer& self, nb::handle source) {
    const Arrays arrays(source);
    self.use([&](Trainer& trainer) { trainer.restore(train::snapshot_in(arrays.tensors)); });
  };
  const auto save = [](BoundTrainer& self, const nb::bytes& file) {
    self.use([path = path_of(file)](Trainer& trainer) { train::save_weights(path, trainer.weights()); });
  };
  const auto steps = [](BoundTrainer& self) { return self.use([](Trainer& trainer) { return trainer.steps(); }); };
  nb::class_<BoundTrainer>(module, "Trainer")
      .def(nb::init<const train::Subject&, nb::handle, int64_t>(), "subject"_a, "sample"_a.none(), "steps"_a)
      .def("step", step, "batch"_a)
      .def("evaluate", evaluate, "data"_a)
      .def("weights", weights)
      .def("snapshot", snapshot)
      .def("restore", restore, "snapshot"_a)
      .def("save", save, "path"_a)
      .def("plan", [](const BoundTrainer& self) { return to_python(plan_text(self.model().plan())); })
      .def_prop_ro("steps", steps)
      .def_prop_ro("stats", [](const BoundTrainer& self) { return self.model().stats(); });
  module.def("train", run_course, "subject"_a, "data"_a, "validation_data"_a.none(), "options"_a, "verbose"_a);
}

}  // namespace tenon::python
