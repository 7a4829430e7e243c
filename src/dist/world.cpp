#include "dist/world.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <thread>
#include <utility>

#include "driver/build_id.h"
#include "support/error.h"
#include "support/hash.h"

namespace tenon::dist {
namespace {

using namespace std::chrono_literals;

constexpr int kDataTag = 0;
constexpr int kFarewellTag = 1;
/// MPI counts in 32 bits.
constexpr int64_t kLongestMessage = 1 << 30;
/// The count in the farewell of a rank that has failed.
constexpr int64_t kFailed = -1;

/// Calls `is_done` until it holds. A long wait, as for a user's next line, leaves the processor nearly idle.
template <typename Test>
void poll(Test is_done) {
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    if (std::chrono::steady_clock::now() - start > 50ms) std::this_thread::sleep_for(100us);
  }
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

}  // namespace

int launched_ranks() {
  const char* count = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (count == nullptr && std::getenv("PMIX_RANK") != nullptr) count = std::getenv("SLURM_STEP_NUM_TASKS");
  return count == nullptr ? 1 : static_cast<int>(std::clamp<long>(std::strtol(count, nullptr, 10), 1, INT_MAX));
}

World& World::join() {
  // It is never destroyed, since it is needed as the process exits.
  static World& world = *new World;
  static const pid_t kOwner = getpid();
  static const bool kIsReady = [] {
    on_exit([](int status, void*) { return getpid() == kOwner ? world.leave(status) : void(); }, nullptr);
    world.agree("builds of Tenon", build_id());
    const std::string host = host_name();
    world.neighbours_ = static_cast<int>(std::ranges::count(world.gather(host), host));
    return true;
  }();
  if (!kIsReady || getpid() != kOwner) fail("a child of a rank is not a rank");
  return world;
}

World::World() : mpi_(load_mpi()) {
  int flag = 0;
  mpi_.initialized(&flag);
  owns_mpi_ = flag == 0;
  if (owns_mpi_) mpi_.init_thread(nullptr, nullptr, Mpi::kThreadSerialized, &flag);
  mpi_.comm_dup(mpi_.comm_world, &communicator_);
  int ranks = 0;
  mpi_.comm_rank(communicator_, &rank_);
  mpi_.comm_size(communicator_, &ranks);
  posted_.resize(ranks);

  listen();
}

void World::require_sound() const {
  if (is_abandoned_) fail("the ranks have fallen out of step after an earlier error, and cannot go on");
}

void World::send(const void* data, int64_t bytes, int peer, Requests& requests) {
  require_sound();
  for (int64_t offset = 0; offset < bytes; offset += kLongestMessage, ++posted_[peer]) {
    mpi_.isend(static_cast<const char*>(data) + offset, static_cast<int>(std::min(bytes - offset, kLongestMessage)),
               mpi_.byte, peer, kDataTag, communicator_, &requests.emplace_back());
  }
}

void World::receive(void* data, int64_t bytes, int peer, Requests& requests) {
  require_sound();
  for (int64_t offset = 0; offset < bytes; offset += kLongestMessage, ++posted_[peer]) {
    mpi_.irecv(static_cast<char*>(data) + offset, static_cast<int>(std::min(bytes - offset, kLongestMessage)),
               mpi_.byte, peer, kDataTag, communicator_, &requests.emplace_back());
  }
}

bool World::test(Requests& requests) const {
  int is_done = 1;
  if (!requests.empty()) mpi_.testall(static_cast<int>(requests.size()), requests.data(), &is_done, nullptr);
  if (is_done != 0) requests.clear();
  return is_done != 0;
}

void World::wait(Requests& requests) {
  require_sound();
  poll([&] {
    if (test(requests)) return true;
    hear_farewells();
    for (const auto& [peer, farewell] : farewells_) {
      if (farewell.messages >= posted_[peer]) continue;
      const std::string reason = farewell.messages == kFailed
                                     ? fmt::format("rank {} has failed: {}", peer, farewell.reason.data())
                                     : fmt::format("rank {} has ended, but rank {} still needs it", peer, rank_);
      abandon(reason);
      throw Error(reason);
    }
    return false;
  });
}

std::vector<std::string> World::gather(std::string_view bytes) {
  const int64_t length = std::ssize(bytes);
  std::vector<int64_t> lengths(ranks());
  Requests requests;
  for (int peer = 0; peer < ranks(); ++peer) {
    receive(&lengths[peer], sizeof length, peer, requests);
    send(&length, sizeof length, peer, requests);
  }
  wait(requests);
  std::vector<std::string> all(ranks());
  for (int peer = 0; peer < ranks(); ++peer) {
    all[peer].resize(lengths[peer]);
    receive(all[peer].data(), lengths[peer], peer, requests);
    send(bytes.data(), length, peer, requests);
  }
  wait(requests);
  return all;
}

std::string World::broadcast(std::string_view bytes) { return gather(rank_ == 0 ? bytes : "")[0]; }

void World::agree(std::string_view what, std::string_view value) {
  const std::vector<std::string> keys = gather(content_key(value));
  const auto other = std::ranges::find_if(keys, [&](const std::string& key) { return key != keys[0]; });
  if (other != keys.end()) fail("ranks 0 and {} have different {}", other - keys.begin(), what);
}

void World::listen() {
  if (std::ssize(farewells_) == ranks() - 1) return;
  mpi_.irecv(&incoming_, sizeof incoming_, mpi_.byte, Mpi::kAnySource, kFarewellTag, communicator_,
             &listening_.emplace_back());
}

void World::hear_farewells() {
  while (!listening_.empty() && test(listening_)) {
    farewells_[incoming_.rank] = incoming_;
    listen();
  }
}

void World::say_farewell(std::string_view reason) {
  std::vector<Farewell> farewells(ranks());
  Requests requests;
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer == rank_) continue;
    Farewell& farewell = farewells[peer] = {rank_, is_abandoned_ ? kFailed : posted_[peer]};
    reason.copy(farewell.reason.data(), farewell.reason.size() - 1);
    mpi_.isend(&farewell, sizeof farewell, mpi_.byte, peer, kFarewellTag, communicator_, &requests.emplace_back());
  }
  poll([&] { return test(requests); });
}

void World::abandon(std::string_view reason) {
  if (!std::exchange(is_abandoned_, true)) say_farewell(reason);
}

// The launcher ends all ranks when one exits without finalising.
void World::leave(int status) {
  int is_finalized = 0;
  mpi_.finalized(&is_finalized);
  if (status != 0 || is_abandoned_ || is_finalized != 0) return;
  say_farewell("");
  poll([&] {
    hear_farewells();
    return listening_.empty();
  });
  if (owns_mpi_) mpi_.finalize();
}

}  // namespace tenon::dist
