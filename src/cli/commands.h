// The commands. Each is one file that declares its options, parses, then works, and one row of the table in main.cpp.
#pragma once

#include "cli/parser.h"

namespace tenon::cli {

struct Command {
  const char* name;
  const char* summary;
  void (*perform)(Parser&);
  const char* examples;  ///< Lines for its help, each as it would be typed.
};

void run_command(Parser& parser);
void check_command(Parser& parser);
void plan_command(Parser& parser);
void bench_command(Parser& parser);
void compare_command(Parser& parser);
void pack_command(Parser& parser);
void build_command(Parser& parser);
void train_command(Parser& parser);
void chat_command(Parser& parser);
void emit_command(Parser& parser);
void expr_command(Parser& parser);
void fmt_command(Parser& parser);
void repl_command(Parser& parser);
void doctor_command(Parser& parser);
void cache_command(Parser& parser);
void completion_command(Parser& parser);

}  // namespace tenon::cli
