#include "driver/crews.h"

#include <map>
#include <mutex>
#include <new>

namespace tenon {

std::shared_ptr<runtime::Crew> shared_crew(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<runtime::Crew>> crews;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<runtime::Crew> crew = crews[threads].lock();
  if (!crew) crews[threads] = crew = {runtime::tenon_create_crew(threads), runtime::tenon_destroy_crew};
  if (!crew) throw std::bad_alloc();
  return crew;
}

}  // namespace tenon
