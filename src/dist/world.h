// The ranks that a launcher has started, and the messages between them.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dist/mpi.h"

namespace tenon::dist {

/// The number of ranks that mpirun or srun has started, or 1. It does not load MPI.
int launched_ranks();

/// Messages that are under way.
using Requests = std::vector<MpiHandle>;

/// One thread at a time may use it. Between two ranks, messages meet their receives in the order of posting.
class World {
 public:
  /// Starts MPI if this is the first call, and throws an `Error` if the ranks are different builds of Tenon.
  static World& join();

  int rank() const { return rank_; }
  int ranks() const { return static_cast<int>(posted_.size()); }
  /// The ranks on this machine, this one included.
  int neighbours() const { return neighbours_; }

  /// Each begins a message, whose memory must be left alone until `wait` has returned.
  void send(const void* data, int64_t bytes, int peer, Requests& requests);
  void receive(void* data, int64_t bytes, int peer, Requests& requests);
  /// Lets all messages advance, and says whether these have ended.
  bool test(Requests& requests) const;
  /// Waits for the messages to end, or throws an `Error` if a rank that they need has ended.
  void wait(Requests& requests);

  // Every rank must call each of the next three at the same point.

  /// Each rank's `bytes`.
  std::vector<std::string> gather(std::string_view bytes);
  /// Rank 0's `bytes`.
  std::string broadcast(std::string_view bytes);
  /// Throws an `Error` on every rank unless all give the same `value`. `what` follows "different" in it.
  void agree(std::string_view what, std::string_view value);

  /// Tells the others that this rank has fallen out of step, so that none waits for it. No message can follow.
  void abandon(std::string_view reason);

 private:
  /// What a rank tells each other one as it ends.
  struct Farewell {
    int64_t rank = 0;
    int64_t messages = 0;  ///< Between the two, or -1 if it has failed.
    std::array<char, 1000> reason{};
  };

  World();
  void require_sound() const;
  void listen();
  void hear_farewells();
  void say_farewell(std::string_view reason);
  void leave(int status);

  const Mpi& mpi_;
  MpiHandle communicator_ = nullptr;
  bool owns_mpi_ = false;
  bool is_abandoned_ = false;
  int rank_ = 0;
  int neighbours_ = 1;
  std::vector<int64_t> posted_;  ///< For each rank, the messages so far between it and this one.
  std::map<int64_t, Farewell> farewells_;
  Farewell incoming_;
  Requests listening_;
};

}  // namespace tenon::dist
