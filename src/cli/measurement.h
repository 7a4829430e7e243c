// Timing a model, and showing the result.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/model.h"

namespace tenon::cli {

/// The steps that run one kernel, taken together, for one run.
struct KernelProfile {
  StepSummary first_step;
  int calls = 0;
  double seconds = 0;  ///< The sum of each step's median.
  double flops = 0;
  double bytes = 0;
};

/// Where a run's time goes.
struct Profile {
  std::vector<KernelProfile> kernels;  ///< The slowest comes first.
  double bytes_per_second = 0;
  std::map<DType, double> operations_per_second;  ///< Of products, for f32 and the other factors that kernels have.
};

/// All that `tenon bench` finds out.
struct Measurement {
  std::string model;
  std::string backend;
  std::string target;
  int threads = 0;
  std::vector<NamedTensor> feeds;
  double load_seconds = 0;
  Stats stats;
  std::vector<Timing> stages;
  std::vector<double> latencies;  ///< In ascending order.
  double flops = 0;               ///< In the matrix products of one run.
  int64_t weight_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t peak_bytes = 0;  ///< The most resident memory that the process has had.
  std::optional<Profile> profile;

  /// The latency that `fraction` of the runs did not exceed.
  double latency(double fraction) const { return latencies[static_cast<size_t>(fraction * (latencies.size() - 1))]; }
};

/// The measurement as text to read.
std::string measurement_text(const Measurement& measurement);
/// The measurement as one JSON object.
std::string measurement_json(const Measurement& measurement);
/// The steps of one run in the Trace Event format, which Perfetto opens.
std::string trace_json(std::span<const StepSummary> steps, std::span<const StepTime> times);

}  // namespace tenon::cli
