#include "dist/speeds.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "driver/compilation.h"
#include "driver/machine.h"

namespace tenon::dist {
namespace {

/// What a step of communication costs through shared memory, apart from its bytes.
constexpr double kLocalLatency = 3e-6;
constexpr int64_t kLargeMessage = 4 << 20;

void fill_in(double& speed, double measured) { speed = speed > 0 ? speed : measured; }

std::string_view as_bytes(const Speeds& speeds) { return {reinterpret_cast<const char*>(&speeds), sizeof speeds}; }

Speeds speeds_in(const std::string& bytes) {
  Speeds speeds;
  std::memcpy(&speeds, bytes.data(), sizeof speeds);
  return speeds;
}

void measure_machine(Speeds& speeds, int ranks, CompileOptions options, int64_t bytes) {
  if (speeds.flops > 0 && speeds.memory_bytes > 0) return;
  options.threads = threads_of(options) * ranks;
  const MachineLimits limits = measure_limits(options, bytes);
  fill_in(speeds.flops, limits.flops_per_second / ranks);
  fill_in(speeds.memory_bytes, limits.bytes_per_second / ranks);
}

/// For one of `neighbours` ranks, each of which reads `shared` bytes a second while the others do.
double measure_lone_factor(double shared, int neighbours, const CompileOptions& options, int64_t bytes) {
  if (neighbours == 1) return 1;
  return std::clamp<double>(measure_reading(options, bytes) / shared, 1, neighbours);
}

/// The least time in which two ranks swap so many bytes.
double swap_seconds(World& world, int peer, int64_t bytes, int rounds) {
  std::vector<char> buffer(2 * bytes);
  double best = 1e9;
  for (int round = 0; round < rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    Requests requests;
    // Two in a row take a whole round trip, whichever rank was ahead.
    for (int turn = 0; turn < 2; ++turn) {
      world.receive(buffer.data(), bytes, peer, requests);
      world.send(buffer.data() + bytes, bytes, peer, requests);
      world.wait(requests);
    }
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / 2);
  }
  return best;
}

}  // namespace

Speeds measure_here(Speeds given, int ranks, const CompileOptions& options) {
  const bool measures_memory = given.memory_bytes == 0;
  const int neighbours = std::clamp(threads_of({}) / threads_of(options), 1, ranks);
  measure_machine(given, neighbours, options, kBeyondCaches);
  if (measures_memory) given.lone_factor = measure_lone_factor(given.memory_bytes, neighbours, options, kBeyondCaches);
  fill_in(given.link_bytes, given.memory_bytes / 2);
  fill_in(given.latency, kLocalLatency);
  return given;
}

Speeds measure_together(Speeds given, World& world, const CompileOptions& options, int64_t memory) {
  const int last = world.ranks() - 1;
  if ((world.rank() == 0 || world.rank() == last) && (given.link_bytes == 0 || given.latency == 0)) {
    fill_in(given.latency, swap_seconds(world, last - world.rank(), 8, 20));
    fill_in(given.link_bytes, kLargeMessage / swap_seconds(world, last - world.rank(), kLargeMessage, 3));
  }
  // It also makes the ranks start together.
  given = speeds_in(world.broadcast(as_bytes(given)));
  const bool measures_memory = given.memory_bytes == 0;
  const auto allowed = [&](int64_t bytes) { return memory > 0 ? std::min(bytes, memory) : bytes; };
  measure_machine(given, 1, options, allowed(kBeyondCaches / world.neighbours()));
  Speeds least = given;
  for (const std::string& bytes : world.gather(as_bytes(given))) {
    least.flops = std::min(least.flops, speeds_in(bytes).flops);
    least.memory_bytes = std::min(least.memory_bytes, speeds_in(bytes).memory_bytes);
  }
  if (measures_memory && world.rank() == 0)
    least.lone_factor =
        measure_lone_factor(given.memory_bytes, world.neighbours(), options, allowed(kBeyondCaches / 2));
  return speeds_in(world.broadcast(as_bytes(least)));
}

}  // namespace tenon::dist
