// Shrinks a random graph that fails, and writes it as a test.
#pragma once

#include <functional>
#include <string>

#include "common/random_graph.h"

namespace tenon::test {

/// A valid graph that still `fails`, with as few trials, outputs, symbols, nodes and different elements as it can find.
RandomGraph reduced(RandomGraph made, const std::function<bool(const RandomGraph&)>& fails);

/// The C++ of a test for tests/driver/reduced_test.cpp that makes the graph and has it judged.
std::string test_text(const std::string& name, const RandomGraph& made);

}  // namespace tenon::test
