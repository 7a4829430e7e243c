// The program that `tenon build --exe` makes: it runs the model once, from and to npy files.
// It ends soon after, so it leaves its memory to the system.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/library/c/convert.h"

const tenon_library* tenon_library_1(void);

enum { kFailure = 1, kWrongUsage = 2 };

/// A file for an output. It is written under another name first, unless it is a device or a pipe.
typedef struct Destination {
  int32_t output;
  const char* path;
  char* temporary;
} Destination;

typedef struct Job {
  const tenon_signature* signature;
  tenon_options options;
  const char** input_paths;
  Destination* destinations;
  int destination_count;
} Job;

/// Ends the program with a message, and without its unfinished files.
__attribute__((noreturn, format(printf, 3, 4))) static void quit(const Job* job, int status, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputs(status == kWrongUsage ? "\nSee --help.\n" : "\n", stderr);
  for (int index = 0; index < job->destination_count; ++index) {
    if (job->destinations[index].temporary != NULL) unlink(job->destinations[index].temporary);
  }
  exit(status);
}

static void* zeroed(const Job* job, size_t count, size_t bytes) {
  void* memory = calloc(count + 1, bytes);
  if (memory == NULL) quit(job, kFailure, "out of memory");
  return memory;
}

static void print_ports(const char* heading, const tenon_port* ports, int32_t count) {
  printf("%s:%s\n", heading, count == 0 ? " none" : "");
  for (const tenon_port* port = ports; port != ports + count; ++port) {
    printf("  %s: %s[", port->name, kElements[port->type].name);
    for (int32_t axis = 0; axis < port->rank; ++axis) printf("%s%s", axis > 0 ? ", " : "", port->size_names[axis]);
    printf("]%s\n", port->has_default ? ", optional" : "");
  }
}

static void print_help(const tenon_signature* signature) {
  printf(
      "Runs the model %s once.\nUsage: %s [OPTIONS]\n\n"
      "  -i, --input [NAME=]FILE   An input from an npy file\n"
      "  -o, --output [NAME=]FILE  An output to an npy file; without any, a summary of each is shown\n"
      "  --threads N               Threads to use; by default, as many as the process may run\n"
      "  --weights FILE            The weights, if they are not embedded or beside the program\n"
      "  --target NAME             The instruction set; by default, the best that the processor runs\n\n",
      signature->name, program_invocation_short_name);
  print_ports("inputs", signature->inputs, signature->input_count);
  print_ports("outputs", signature->outputs, signature->output_count);
}

/// The port that `*text` names before an equals sign, or else the only one, and leaves the path in `*text`.
static int32_t take_port(const Job* job, const char** text, const char* noun, const tenon_port* ports, int32_t count) {
  int32_t named = -1;
  int32_t needed = 0;
  int32_t only = 0;
  size_t taken = 0;
  for (int32_t port = 0; port < count; ++port) {
    const size_t length = strlen(ports[port].name);
    if (length >= taken && strncmp(*text, ports[port].name, length) == 0 && (*text)[length] == '=') {
      named = port;
      taken = length + 1;
    }
    if (!ports[port].has_default && ++needed == 1) only = port;
  }
  *text += taken;
  if (named >= 0) return named;
  const size_t before = strcspn(*text, "=/");
  if ((*text)[before] == '=')
    quit(job, kFailure, "the model has no %s named '%.*s'; --help lists them", noun, (int)before, *text);
  if (count == 0) quit(job, kFailure, "the model has no %s, but %s was given", noun, *text);
  if (count != 1 && needed != 1) quit(job, kWrongUsage, "say which %s %s is for, as in NAME=%s", noun, *text, *text);
  return only;
}

/// Whether `*arguments` is the option, and then its value, which may follow an equals sign.
static bool take_option(const Job* job, char*** arguments, const char* option, const char** value) {
  const char* text = **arguments;
  const size_t length = strlen(option);
  if (strncmp(text, option, length) != 0 || (text[length] != '\0' && text[length] != '=')) return false;
  *value = text[length] == '=' ? text + length + 1 : *++*arguments;
  if (*value == NULL) quit(job, kWrongUsage, "%s needs a value", option);
  return true;
}

static void parse_arguments(Job* job, char** arguments) {
  const tenon_signature* signature = job->signature;
  for (const char* value = NULL; *arguments != NULL; ++arguments) {
    if (strcmp(*arguments, "--help") == 0 || strcmp(*arguments, "-h") == 0) {
      print_help(signature);
      exit(0);
    } else if (take_option(job, &arguments, "-i", &value) || take_option(job, &arguments, "--input", &value)) {
      const int32_t input = take_port(job, &value, "input", signature->inputs, signature->input_count);
      if (job->input_paths[input] != NULL)
        quit(job, kWrongUsage, "input '%s' is given twice", signature->inputs[input].name);
      job->input_paths[input] = value;
    } else if (take_option(job, &arguments, "-o", &value) || take_option(job, &arguments, "--output", &value)) {
      const int32_t output = take_port(job, &value, "output", signature->outputs, signature->output_count);
      const char* ending = strrchr(value, '.');
      if (ending != NULL && (strcmp(ending, ".npz") == 0 || strcmp(ending, ".safetensors") == 0))
        quit(job, kWrongUsage, "this program writes only npy files, not %s", value);
      for (int index = 0; index < job->destination_count; ++index) {
        if (strcmp(job->destinations[index].path, value) == 0) quit(job, kWrongUsage, "%s is written twice", value);
      }
      job->destinations[job->destination_count++] = (Destination){output, value, NULL};
    } else if (take_option(job, &arguments, "--threads", &value)) {
      char* end = NULL;
      const long threads = strtol(value, &end, 10);
      if (end == value || *end != '\0' || threads < 0 || threads > 1024)
        quit(job, kWrongUsage, "--threads takes a whole number up to 1024, but got '%s'", value);
      job->options.threads = threads;
    } else if (!take_option(job, &arguments, "--weights", &job->options.weights_path) &&
               !take_option(job, &arguments, "--target", &job->options.target)) {
      quit(job, kWrongUsage, "there is no option '%s'", *arguments);
    }
  }
}

static tenon_tensor read_input(const Job* job, const tenon_port* port, const char* path) {
  FILE* file = fopen(path, "rb");
  if (file == NULL) quit(job, kFailure, "cannot read %s: %s", path, strerror(errno));
  tenon_tensor tensor = {0};
  tenon_error error;
  if (!npy_read(file, &tensor, &error) || (tensor.type != port->type && !convert_tensor(&tensor, port->type, &error)))
    quit(job, kFailure, "%s, for input '%s': %s", path, port->name, error.message);
  fclose(file);
  return tensor;
}

static FILE* open_destination(const Job* job, Destination* destination) {
  struct stat existing;
  if (stat(destination->path, &existing) == 0 && !S_ISREG(existing.st_mode)) return fopen(destination->path, "wb");
  const char* linked = realpath(destination->path, NULL);
  if (linked != NULL) destination->path = linked;
  char* temporary = zeroed(job, strlen(destination->path), 2 + 32);
  sprintf(temporary, "%s.%d.part", destination->path, (int)getpid());
  FILE* file = fopen(temporary, "wbx");
  if (file != NULL) destination->temporary = temporary;
  return file;
}

static void write_outputs(const Job* job, const tenon_tensor* outputs) {
  Destination* const end = job->destinations + job->destination_count;
  for (Destination* destination = job->destinations; destination != end; ++destination) {
    tenon_tensor tensor = outputs[destination->output];
    tenon_error error;
    if (tensor.type == TENON_BF16 && !convert_tensor(&tensor, TENON_F32, &error))
      quit(job, kFailure, "%s", error.message);
    FILE* file = open_destination(job, destination);
    if (file != NULL) npy_write(file, &tensor);
    if (file == NULL || ferror(file) || fclose(file) != 0)
      quit(job, kFailure, "cannot write %s: %s", destination->path, strerror(errno));
  }
  for (const Destination* destination = job->destinations; destination != end; ++destination) {
    if (destination->temporary != NULL && rename(destination->temporary, destination->path) != 0)
      quit(job, kFailure, "cannot write %s: %s", destination->path, strerror(errno));
  }
}

static void print_summary(const char* name, const tenon_tensor* tensor) {
  enum { kShown = 8 };
  printf("%s: %s[", name, kElements[tensor->type].name);
  for (int32_t axis = 0; axis < tensor->rank; ++axis)
    printf("%s%lld", axis > 0 ? ", " : "", (long long)tensor->shape[axis]);
  printf("] ");
  const int64_t count = tensor_bytes(tensor) / kElements[tensor->type].bytes;
  for (int64_t position = 0; position < count && position < kShown; ++position) {
    if (kElements[tensor->type].kind == 'c') {
      printf(" %g%+gi", part_value(tensor, 2 * position), part_value(tensor, 2 * position + 1));
    } else {
      printf(kElements[tensor->type].kind == 'f' ? " %g" : " %.0f", part_value(tensor, position));
    }
  }
  puts(count > kShown ? " ..." : "");
}

int main(int argc, char** argv) {
  // A write that fails must return, so that unfinished files are removed.
  signal(SIGXFSZ, SIG_IGN);
  const tenon_library* library = tenon_library_1();
  const tenon_signature* signature = library->signature;
  Job job = {.signature = signature};
  job.input_paths = zeroed(&job, signature->input_count, sizeof *job.input_paths);
  job.destinations = zeroed(&job, argc, sizeof *job.destinations);
  parse_arguments(&job, argv + (argc > 0));

  tenon_tensor* inputs = zeroed(&job, signature->input_count, sizeof *inputs);
  tenon_tensor* outputs = zeroed(&job, signature->output_count, sizeof *outputs);
  for (int32_t input = 0; input < signature->input_count; ++input) {
    if (job.input_paths[input] != NULL)
      inputs[input] = read_input(&job, &signature->inputs[input], job.input_paths[input]);
  }
  void* model = NULL;
  tenon_error error;
  if (library->open(&job.options, &model, &error) != TENON_OK ||
      library->run_with(model, inputs, outputs, NULL, &error) != TENON_OK)
    quit(&job, kFailure, "%s", error.message);
  write_outputs(&job, outputs);
  for (int32_t output = 0; job.destination_count == 0 && output < signature->output_count; ++output)
    print_summary(signature->outputs[output].name, &outputs[output]);
  return 0;
}
