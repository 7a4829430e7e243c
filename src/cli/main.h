// The `tenon` command as a function, which both the executable and Python's console script call.
#pragma once

namespace tenon::cli {

/// Does what the arguments after the program's name ask, and returns the exit status: 0 for success, 1 when the model
/// or the data is at fault, 2 for wrong usage. It throws nothing.
int main(int argc, const char* const* argv);

}  // namespace tenon::cli
