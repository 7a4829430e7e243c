#include "runtime/crew.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/processors.h"

struct Crew {
  int threads;
  int count;
  _Atomic(Pool*) pools[];
};

Crew* tenon_create_crew(int threads) {
  const int count = threads == 1 ? 0 : (tenon_available_processors() + threads - 1) / threads;
  Crew* crew = calloc(1, sizeof(Crew) + count * sizeof(void*));
  if (crew == NULL) return NULL;
  crew->threads = threads;
  crew->count = count;
  return crew;
}

void tenon_destroy_crew(Crew* crew) {
  for (int number = 0; crew != NULL && number < crew->count; ++number) tenon_destroy_pool(crew->pools[number]);
  free(crew);
}

int tenon_crew_threads(const Crew* crew) { return crew->threads; }

Pool* tenon_enter_crew(Crew* crew) {
  for (int number = 0; number < crew->count; ++number) {
    Pool* pool = crew->pools[number];
    if (pool == NULL || !tenon_is_own_pool(pool)) {
      // A parent's pool is left allocated, since another thread may be looking at it.
      Pool* fresh = tenon_create_pool(crew->threads);
      if (!atomic_compare_exchange_strong(&crew->pools[number], &pool, fresh)) tenon_destroy_pool(fresh);
      pool = crew->pools[number];
    }
    if (pool != NULL && tenon_try_enter_pool(pool)) return pool;
  }
  return NULL;
}
