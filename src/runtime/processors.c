#include "runtime/processors.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/// Reads up to two numbers from a file. One that is missing, or is a word such as "max", is 0.
static void read_numbers(const char* folder, const char* name, long numbers[2]) {
  char path[PATH_MAX + 32];
  char line[64] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE* file = fopen(path, "re");
  if (file != NULL) {
    if (fgets(line, sizeof line, file) == NULL) line[0] = '\0';
    fclose(file);
  }
  char* rest = line;
  numbers[0] = strtol(rest, &rest, 10);
  numbers[1] = strtol(rest, &rest, 10);
}

static int quota_in(const char* folder) {
  long limit[2];
  read_numbers(folder, "cpu.max", limit);
  if (limit[0] <= 0) {
    long period[2];
    read_numbers(folder, "cpu.cfs_quota_us", limit);
    read_numbers(folder, "cpu.cfs_period_us", period);
    limit[1] = period[0];
  }
  return limit[0] > 0 && limit[1] > 0 ? (int)((limit[0] + limit[1] - 1) / limit[1]) : 0;
}

static int tighter(int first, int second) { return first == 0 || (second != 0 && second < first) ? second : first; }

int tenon_cgroup_quota(const char* membership, const char* root) {
  FILE* file = fopen(membership, "re");
  if (file == NULL) return 0;
  int quota = 0;
  char line[PATH_MAX / 2];
  while (fgets(line, sizeof line, file) != NULL) {
    // A line is "number:controllers:path", with no controllers in v2.
    char* controllers = strchr(line, ':');
    char* path = controllers == NULL ? NULL : strchr(++controllers, ':');
    if (path == NULL) continue;
    *path++ = '\0';
    path[strcspn(path, "\n")] = '\0';
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path) >= (int)sizeof folder) continue;
    // Every ancestor's quota holds too, and a container sees its own group as the root.
    for (char* end = folder + strlen(folder); end != NULL && end > folder + strlen(root); end = strrchr(folder, '/')) {
      *end = '\0';
      quota = tighter(quota, quota_in(folder));
    }
  }
  fclose(file);
  return quota;
}

int tenon_available_processors(void) {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int count = known ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN);
  return tighter(count > 0 ? count : 1, tenon_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
