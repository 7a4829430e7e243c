#include "support/parallel.h"

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace tenon {

void parallel_for(size_t count, int threads, const std::function<void(size_t)>& job) {
  std::atomic<size_t> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (size_t item = next++; item < count && !failed.test(); item = next++) job(item);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t helper = 1; helper < count && helper < threads; ++helper) helpers.emplace_back(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tenon
