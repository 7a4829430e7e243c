// Writing the code of one thread of a workgroup.
//
// All threads take the same path wherever they cooperate. One that has no work repeats the last position of its axis,
// so that it reads only what exists, and stores nothing.
#pragma once

#include <functional>

#include "backend/gpu/generators.h"
#include "kernel/body.h"

namespace tenon::gpu {

using kernel::Access;
using kernel::Body;
using kernel::Kernel;
using kernel::Lanes;
using kernel::Reg;
using kernel::Regs;

/// The threads that a GPU runs in step, and that share a matrix instruction.
constexpr int kWarp = 32;
/// Those that share one of Hopper's.
constexpr int kWarpgroup = 128;

/// A vector of positions along an axis.
struct Place {
  Lanes at;    ///< It lies in the axis, but for the lanes that its mask leaves out.
  Reg inside;  ///< Whether that is the vector that was asked for, or nothing if it always is.
};

/// Gives the elements along some axis.
using RunReader = std::function<Reg(const Lanes&)>;

class Workgroup : public kernel::Builder {
 public:
  Workgroup(const Unit& unit, const Device& device, int threads, const Size& tasks);

  const Graph& graph() const { return unit_.graph; }
  const Device& device() const { return device_; }
  const Size& task() const { return task_; }
  const Size& thread() const { return thread_; }
  int threads() const { return threads_; }

  /// `size` as one index below `extent`, which hides its formula from the algebra of positions.
  Size named(const Size& size, const Size& extent) { return index(value(size), extent); }
  /// The position in `shape` that has `number` elements before it, as such indices.
  Position split(const Size& number, const Shape& shape);
  /// Whether `size` is less than `limit`, or nothing if it always is.
  Reg is_below(const Size& size, const Size& limit);
  /// Vector number `vector` of an axis of `extent`, or its last.
  Place place(const Size& vector, const Size& extent, int lanes = 1);
  /// The lanes of a place that count, or nothing if all do.
  Reg mask_of(const Place& place);
  /// `count` elements of an axis from `first`, which is a multiple of that. Those beyond its end repeat others.
  Reg read_run(const Size& first, int count, const Size& extent, const RunReader& read);
  /// The lanes of `parts`, end to end.
  Reg join(const Regs& parts);
  /// The vector whose lane i of `count` is lane `source(i)` of `x`.
  Reg rearrange(Reg x, int count, const std::function<int(int)>& source);
  /// `x` where `condition` holds or is absent, else `other`.
  Reg choose(Reg condition, Reg x, Scalar other);
  /// `total` plus a product, rounded once or twice as is faster.
  Reg multiply_add(Reg left, Reg right, Reg total);

  /// `fold` with `copies` turns side by side. It may go on for up to that many more than `count`.
  Regs fold_turns(const Size& count, int copies, const Regs& initial,
                  const std::function<Regs(const Size&, const Regs&)>& body);
  /// The same without values.
  void for_turns(const Size& count, int copies, const std::function<void(const Size&)>& body);
  /// Deals the numbers below `count` out to the threads of the whole launch.
  void for_share(const Size& count, const std::function<void(const Place&)>& body);

  /// The address of `count` elements of shared memory, once every thread is done with what that held before.
  Reg claim_shared(DType element, int64_t count);
  void barrier();
  /// `x` combined over `count` threads that lie `stride` apart, both powers of two. Each of them gets the result.
  Reg combine_threads(Function function, Reg x, int count, int stride = 1);

  /// The instructions of these names.
  Reg mma(DType element, Reg sums, Reg left, Reg right);
  Reg wgmma(DType element, Reg sums, Reg left, Reg right);
  Reg await_sums(Reg sums);
  void copy(Reg to, Reg from, Reg guard);
  void await_copies(int pending);

  /// Writes `x` at `offset` in the unit's output with that number, for the lanes of `place` that count.
  void store_output(size_t number, const Place& place, const Size& offset, Reg x);
  /// Computes and writes each output at `position`.
  void store_outputs(const Place& place, const Position& position, const kernel::Supplied& supplied = {});
  /// Computes and writes the element of the output that comes from `anchor`, which is the anchor's at `position`.
  void store_through_epilogue(const Place& place, const Position& position, Reg anchor);
  /// The finished kernel, which also writes any padding that ends an epilogue.
  Kernel complete();

 private:
  void prefetch_weights();
  void write_padding(const Node& pad);

  const Unit& unit_;
  const Device& device_;
  int threads_;
  Size task_;
  Size thread_;
};

/// The greatest power of two up to `most`, which is one, that is known to divide `extent`.
int dividing_lanes(const Size& extent, int most);
/// How many of the reads behind `id` are not runs or broadcasts, if the lanes go along `axis`.
int gathers_along(const Unit& unit, NodeId id, int axis);
/// Whether the device has instructions that multiply matrices of halves.
bool has_mma(const Device& device);
/// Whether it also has Hopper's, which read shared memory.
bool has_wgmma(const Device& device);
/// Whether a launch may begin before the one before it has ended.
bool starts_early(const Device& device);

}  // namespace tenon::gpu
