// Adaptive dispatch. A shape that stays hot gets a variant in the background. Real runs then take turns with and
// without it, and each of its kernels stays only if it was the faster.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <functional>
#include <string>
#include "driver/compilation.h"
#include "driver/hosted_run.h"
#include "driver/variant.h"

namespace tenon {

/// Runs one executable. Several threads may call at once, and none ever waits for another or for the compiler.
class Specializer {
 public:
  /// One run of the executable, for which the arguments are the options and the substitutes, if any.
  using Run = std::function<std::vector<Tensor>(const RunOptions&, const runtime::Substitutes*)>;

  /// A specialiser for the compilation of `graph`, or null if it could do nothing. It adds the kernels that it keeps to
  /// `kept`, which outlives it.
  static std::unique_ptr<Specializer> create(const Graph& graph, const Compilation& compilation,
                                             const CompileOptions& options, std::atomic<int>& kept);
  ~Specializer();

  /// The outputs of `run`, which runs the executable on `inputs`.
  std::vector<Tensor> dispatch(std::span<const Tensor* const> inputs, const RunOptions& options, const Run& run);

 private:
  static constexpr size_t kMostVariants = 8;

  /// Where a symbol takes its value.
  struct Axis {
    std::string symbol;
    size_t input;
    size_t axis;
  };
  /// How much a shape without a variant has run.
  struct Heat {
    int samples = 0;
    double seconds = 0;
  };
  struct HotShape;

  explicit Specializer(std::atomic<int>& kept) : kept_(kept) {}

  /// The value of each symbol. An input of the wrong rank, which the run will refuse, gives -1.
  int64_t value_at(size_t axis, std::span<const Tensor* const> inputs) const;
  Extents values_of(std::span<const Tensor* const> inputs) const;
  HotShape* find(std::span<const Tensor* const> inputs) const;
  void warm(const Extents& values, double seconds);
  bool is_compiling();
  std::shared_ptr<HotShape> add_shape(const Extents& values);
  void compile_at_once(std::span<const Tensor* const> inputs);
  std::vector<Tensor> try_out(HotShape& shape, const RunOptions& options, const Run& run);
  void settle(HotShape& shape, const std::vector<bool>& kept);

  std::shared_ptr<const VariantSource> source_;
  std::vector<Axis> axes_;
  bool at_once_ = false;
  bool has_effects_ = false;
  std::atomic<int>& kept_;

  std::atomic<uint64_t> runs_ = 0;
  std::array<std::shared_ptr<HotShape>, kMostVariants> shapes_;  ///< The first `shape_count_` never change.
  std::atomic<size_t> shape_count_ = 0;
  /// Guards the rest, trials, and adding a shape. It is only ever tried, so a child of `fork` cannot hang on it.
  std::mutex mutex_;
  std::map<Extents, Heat> heats_;
  int compiling_process_ = 0;
};

}  // namespace tenon
