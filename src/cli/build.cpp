// `tenon build`: makes a library or a program that needs only the C library.
#include "driver/library/build.h"

#include <filesystem>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/train_arguments.h"
#include "support/display.h"

namespace tenon::cli {
namespace {

using library::Form;
using library::Runs;
using library::WeightsPlace;

template <typename Value>
struct Choice {
  const char* name;
  Value value;
};

constexpr Choice<WeightsPlace> kPlaces[] = {
    {"embedded", WeightsPlace::embedded}, {"file", WeightsPlace::beside}, {"seed", WeightsPlace::seeded}};
constexpr Choice<Runs> kRuns[] = {{"usual", Runs::usual}, {"any", Runs::any}};

Form form_of(const std::string& path, bool is_program) {
  if (path.empty()) misuse("say what to make, as in -o libNAME.so, -o libNAME.a or --exe -o NAME");
  const std::string ending = std::filesystem::path(path).extension();
  const bool is_library = ending == ".so" || ending == ".a";
  if (is_program && is_library) misuse("--exe makes a program, but {} is the name of a library", path);
  if (!is_program && !is_library)
    misuse("a library's name ends in .so or .a, which {} does not; --exe makes a program", path);
  return is_program ? Form::program : ending == ".so" ? Form::shared : Form::archive;
}

}  // namespace

void build_command(Parser& parser) {
  ModelArguments arguments;
  TrainArguments training;
  library::BuildOptions build;
  bool is_program = false;
  parser.add({"-o,--output", "FILE", "DIR/libNAME.so or DIR/libNAME.a, which comes with DIR/NAME.h; or the program"},
             build.path);
  parser.flag("--exe", "Make a program that takes -i and -o as 'tenon run' does", is_program);
  parser.add(choice({"--store-weights", "PLACE",
                     "In the library, as by default up to 1 GiB; in DIR/NAME.weights; or noise for large ones"},
                    "place", row_names(kPlaces)),
             [&](const std::string& text) { build.weights = row_named("place", text, kPlaces).value; });
  parser.add(choice({"--runs", "KIND", "For the smallest library, or to let even large defaults be replaced"}, "kind",
                    row_names(kRuns)),
             [&](const std::string& text) { build.runs = row_named("kind", text, kRuns).value; });
  parser.add({"--prefix", "NAME", "What the C names start with; by default, NAME"}, build.prefix);
  arguments.declare_model(parser, "Build for this size alone");
  arguments.declare_compilation(parser);
  training.declare_optional(parser);
  parser.parse();

  build.seed = arguments.program.seed;
  build.form = form_of(build.path, is_program);
  if (is_program && (training.wants_step || training.wants_live_weights))
    misuse("a program keeps no state, so --train and --live-weights need a library");
  std::error_code reported_below;
  std::filesystem::create_directories(std::filesystem::path(build.path).parent_path(), reported_below);
  for (const std::string& path : library::possible_files(build)) check_destination(path, arguments.path);
  const Blueprint model = training.load(arguments);
  const auto paths =
      with_progress("building", [&] { return library::build_library(model, arguments.specialised(), build); });
  Table table("<>", "");
  for (const std::string& path : paths)
    table.add({path, quantity(static_cast<double>(std::filesystem::file_size(path, reported_below)), "B")});
  print(table.text());
}

}  // namespace tenon::cli
