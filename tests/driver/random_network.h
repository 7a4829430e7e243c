// Seeded random convolutional networks of a few layers, with what plain loops say they give.
#pragma once

#include <vector>

#include "driver/image_oracle.h"
#include "ir/graph.h"

namespace tenon::test {

/// A graph from one image to another, and several runs of it. The first run has a batch of two.
struct RandomNetwork {
  Graph graph;
  std::vector<Image> inputs;
  std::vector<Image> expected;
};

/// A valid network over one to three axes, with a symbolic batch and perhaps symbolic sizes in space.
RandomNetwork random_network(uint64_t seed);

}  // namespace tenon::test
