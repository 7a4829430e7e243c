#include "driver/library/header.h"

#include <fmt/format.h>

#include <set>

#include "driver/library/names.h"
#include "driver/library/sources.h"
#include "support/text.h"

namespace tenon::library {
namespace {

constexpr std::string_view kHeader = R"(/* The model {name}, built by Tenon for {targets}.
   {weights}
   A program that links the static library also needs -lm and -pthread.

     {p}_model* model;
     tenon_error error;
     tenon_tensor inputs[{P}_INPUTS] = ...;
     tenon_tensor outputs[{P}_OUTPUTS];
     if ({p}_open(NULL, &model, &error) != TENON_OK) ...
     if ({p}_run(model, inputs, outputs, &error) != TENON_OK) ...
     {p}_release(outputs);
     {p}_close(model);

   Every `error` may be null, and is written only by a call that fails. */
#ifndef TENON_MODEL_{p}_H
#define TENON_MODEL_{p}_H

#ifdef __cplusplus
extern "C" {{
#endif

{interface}
/* The position of each input. A size with a name may differ from run to run. */
enum {{
{inputs}}};

/* The position of each output. A size that starts with a question mark depends on the inputs' values. */
enum {{
{outputs}}};

/* The model's threads and working memory. */
typedef struct {p}_model {p}_model;

/* The names, types and shapes above, as data that is never freed. */
const tenon_signature* {p}_signature(void);

/* Chooses the code for this processor and finds the weights. `options` may be null. On failure `*model` is null. */
tenon_status {p}_open(const tenon_options* options, {p}_model** model, tenon_error* error);

/* Runs the model on one tensor for each input, which it only reads. One that has a default may be all zeros, which
   leaves it out. On success each of `outputs` has its type, its shape and new memory; on failure all are zeros.
   Several threads may call at once. */
tenon_status {p}_run({p}_model* model, const tenon_tensor* inputs, tenon_tensor* outputs, tenon_error* error);

/* Frees the outputs of {p}_run and sets them to zeros. They may outlive the model, and `free` releases just one. */
void {p}_release(tenon_tensor* outputs);

/* The same as {p}_run, with `options` for memory of the caller's, for stopping and for timing. */
tenon_status {p}_run_with({p}_model* model, const tenon_tensor* inputs, tenon_tensor* outputs,
    const tenon_run_options* options, tenon_error* error);

/* The instruction set that an open model runs in. */
const char* {p}_target(const {p}_model* model);

/* Ends the model's threads and frees it. No run may be under way. Null is ignored. */
void {p}_close({p}_model* model);
{state}
#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kExports = R"(
extern __attribute__((visibility("hidden"))) const tenon_library {table};

const tenon_signature* {p}_signature(void) {{ return {table}.signature; }}
tenon_status {p}_open(const tenon_options* options, {p}_model** model, tenon_error* error) {{
  void* opened = NULL;
  const tenon_status status = {table}.open(options, model != NULL ? &opened : NULL, error);
  if (model != NULL) *model = opened;
  return status;
}}
tenon_status {p}_run({p}_model* model, const tenon_tensor* inputs, tenon_tensor* outputs, tenon_error* error) {{
  return {table}.run_with(model, inputs, outputs, NULL, error);
}}
void {p}_release(tenon_tensor* outputs) {{ {table}.release(outputs); }}
tenon_status {p}_run_with({p}_model* model, const tenon_tensor* inputs, tenon_tensor* outputs,
                          const tenon_run_options* options, tenon_error* error) {{
  return {table}.run_with(model, inputs, outputs, options, error);
}}
const char* {p}_target(const {p}_model* model) {{ return {table}.target(model); }}
void {p}_close({p}_model* model) {{ {table}.close(model); }}
)";

constexpr std::string_view kStateHeader = R"(
{interface}
/* The tensors that last from run to run, as data that is never freed. Their number goes to `count`. Each open model has
   its own, and its runs and the calls below take turns.
{states}*/
const tenon_port* {p}_states(int32_t* count);

/* Gives them their first values again. */
void {p}_reset({p}_model* model);

/* Copies one of them out of the model, or into it. `bytes` must be its size. */
tenon_status {p}_read_state({p}_model* model, const char* name, void* data, size_t bytes, tenon_error* error);
tenon_status {p}_write_state({p}_model* model, const char* name, const void* data, size_t bytes, tenon_error* error);
)";

constexpr std::string_view kStateExports = R"(
extern __attribute__((visibility("hidden"))) const tenon_state_library state_{table};

const tenon_port* {p}_states(int32_t* count) {{ return state_{table}.states(count); }}
void {p}_reset({p}_model* model) {{ state_{table}.reset(model); }}
tenon_status {p}_read_state({p}_model* model, const char* name, void* data, size_t bytes, tenon_error* error) {{
  return state_{table}.read(model, name, data, bytes, error);
}}
tenon_status {p}_write_state({p}_model* model, const char* name, const void* data, size_t bytes, tenon_error* error) {{
  return state_{table}.write(model, name, data, bytes, error);
}}
)";

/// An enumerator for each port, and one for their number. A name that is taken gets the port's position added.
std::string enumerators(const std::vector<Port>& ports, const std::string& start) {
  std::set<std::string> taken = {start + "_"};
  std::string text;
  for (size_t position = 0; position < ports.size(); ++position) {
    const Port& port = ports[position];
    std::string name = start + "_" + upper_case(c_words(port.name));
    while (!taken.insert(name).second) name += fmt::format("{}{}", name.ends_with('_') ? "" : "_", position);
    const std::string type = c_literal(to_string(port.type));
    text += fmt::format("  {} = {}, /* {}: {}{} */\n", name, position, c_literal(port.name),
                        type.substr(1, type.size() - 2), port.has_default ? ", which has a default" : "");
  }
  return text + fmt::format("  {}S = {}\n", start, ports.size());
}

/// The shared types, without the lines that speak to Tenon's linter.
std::string shared_interface(std::string_view path) {
  std::string text(c_sources().at(path));
  for (size_t mark = 0; (mark = text.find("/* NOLINT")) != std::string::npos;)
    text.erase(mark, text.find('\n', mark) + 1 - mark);
  return text;
}

std::string state_declarations(const std::vector<StateRule>& states, const std::string& prefix) {
  if (states.empty()) return "";
  std::string list;
  for (const StateRule& state : states)
    list += fmt::format("     {}: {}\n", c_literal(state.port.name), to_string(state.port.type));
  return fmt::format(kStateHeader, fmt::arg("interface", shared_interface("driver/library/c/state_interface.h")),
                     fmt::arg("states", list), fmt::arg("p", prefix));
}

}  // namespace

std::string header_text(const Contents& contents, const std::string& prefix) {
  const Description& description = contents.description;
  const std::string upper = upper_case(prefix);
  const std::string weights = description.weights_file.empty()
                                  ? "Its weights are in the library."
                                  : fmt::format(
                                        "Its weights are in {}, which belongs beside the library, or beside a program "
                                        "that\n   has it linked in.",
                                        c_literal(description.weights_file));
  return fmt::format(kHeader, fmt::arg("name", c_literal(description.name)),
                     fmt::arg("targets", join(description.targets, " and ")), fmt::arg("weights", weights),
                     fmt::arg("p", prefix), fmt::arg("P", upper),
                     fmt::arg("interface", shared_interface("driver/library/c/interface.h")),
                     fmt::arg("state", state_declarations(contents.states, prefix)),
                     fmt::arg("inputs", enumerators(description.inputs, upper + "_INPUT")),
                     fmt::arg("outputs", enumerators(description.outputs, upper + "_OUTPUT")));
}

std::string exports_text(const Contents& contents, const std::string& prefix, const std::string& table) {
  std::string text =
      header_text(contents, prefix) + fmt::format(kExports, fmt::arg("p", prefix), fmt::arg("table", table));
  if (!contents.states.empty()) text += fmt::format(kStateExports, fmt::arg("p", prefix), fmt::arg("table", table));
  return text;
}

}  // namespace tenon::library
