#include "core/decoder.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/model.h"
#include "core/text.h"
#include "driver/checkpoint.h"
#include "formats/gguf.h"
#include "generate/decoder.h"

namespace tenon::python {
namespace {

using namespace nb::literals;

void heed_signals() {
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// A checkpoint's constants, or the `infer` block of a program.
std::map<std::string, std::string> settings_of(const nb::bytes& file, const lang::Options& chosen) {
  const std::string path = path_of(file);
  if (!lang::is_source_path(path)) return read_checkpoint(path, chosen).options.constants;
  const lang::ProgramSummary summary = lang::check_file(path, chosen);
  return summary.graphs.size() == 1 ? summary.graphs[0].settings : std::map<std::string, std::string>();
}

const char* name_of_ending(const Usage& usage) {
  constexpr const char* kNames[] = {"", "stop", "max_tokens", "context"};
  return kNames[static_cast<size_t>(usage.ending)];
}

}  // namespace

void bind_decoder(nb::module_& module) {
  nb::class_<Usage>(module, "Usage", "What an answer has cost so far.")
      .def_ro("reused", &Usage::reused, "Tokens of the prompt that the cache had.")
      .def_ro("prompt_tokens", &Usage::prompt_tokens, "The prompt's other tokens.")
      .def_ro("prompt_seconds", &Usage::prompt_seconds)
      .def_ro("tokens", &Usage::tokens, "Tokens of the answer.")
      .def_ro("steps", &Usage::steps, "Runs of the model for one token.")
      .def_ro("step_seconds", &Usage::step_seconds)
      .def_prop_ro("ending", name_of_ending, "'stop', 'max_tokens' or 'context', once the answer has ended.");
  const auto begin = [](Decoder& decoder, Tokens prompt, Tokens stops, int64_t max_tokens, double temperature,
                        int64_t top_k, double top_p, uint64_t seed) {
    decoder.begin({std::move(prompt), {temperature, top_k, top_p, seed}, max_tokens, std::move(stops)}, heed_signals);
  };
  const auto create = [](Decoder* decoder, nb::handle model, int64_t context) {
    new (decoder) Decoder(model_of(model), context);
  };
  nb::class_<Decoder>(module, "Decoder")
      .def("__init__", create, "model"_a, "context"_a, nb::keep_alive<1, 2>())
      .def("begin", begin, "prompt"_a, "stops"_a, "max_tokens"_a, "temperature"_a, "top_k"_a, "top_p"_a, "seed"_a,
           nb::call_guard<nb::gil_scoped_release>())
      .def("advance", &Decoder::advance, "count"_a, nb::call_guard<nb::gil_scoped_release>())
      .def("forget", &Decoder::forget)
      .def_prop_ro("usage", &Decoder::usage, nb::rv_policy::copy);
  module.def("read_settings", settings_of, "path"_a, "program"_a);
  module.def("read_gguf_metadata",
             [](const nb::bytes& path) { return to_python(read_gguf(path_of(path), GgufLists::keep).metadata); });
}

}  // namespace tenon::python
