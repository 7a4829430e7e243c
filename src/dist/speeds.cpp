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

void measure_machine(Speeds& speeds, int ranks, CompileOptions options, int64_t bytes) {
  if (speeds.flops > 0 && speeds.memory_bytes > 0) return;
  options.threads = threads_of(options) * ranks;
  const MachineLimits limits = measure_limits(options, bytes);
  fill_in(speeds.flops, limits.flops_per_second / ranks);
  fill_in(speeds.memory_bytes, limits.bytes_per_second / ranks);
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
  measure_machine(given, std::clamp(threads_of({}) / threads_of(options), 1, ranks), options, kBeyondCaches);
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
  std::memcpy(&given, world.broadcast({reinterpret_cast<const char*>(&given), sizeof given}).data(), sizeof given);
  const int64_t share = kBeyondCaches / world.neighbours();
  measure_machine(given, 1, options, memory > 0 ? std::min(share, memory) : share);
  for (const std::string& bytes : world.gather({reinterpret_cast<const char*>(&given), sizeof given})) {
    Speeds other;
    std::memcpy(&other, bytes.data(), sizeof other);
    given.flops = std::min(given.flops, other.flops);
    given.memory_bytes = std::min(given.memory_bytes, other.memory_bytes);
  }
  return given;
}

}  // namespace tenon::dist
