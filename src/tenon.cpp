// The `tenon` executable.
#include "cli/main.h"

int main(int argc, char** argv) { return tenon::cli::main(argc, argv); }
