// Which instruction sets this processor and its system support. Both Tenon and the libraries that it builds ask here.
#pragma once

#include <stdbool.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>

#define TENON_ARCHITECTURE "x86_64"

static inline bool tenon_has_bits(unsigned value, unsigned bits) { return (value & bits) == bits; }

/// Whether the processor has the instruction set that `--target` calls `name`.
static inline bool tenon_has_instruction_set(const char* name) {
  unsigned basic = 0;
  unsigned extended = 0;
  unsigned later = 0;
  unsigned latest = 0;
  unsigned unused = 0;
  __get_cpuid(1, &unused, &unused, &basic, &unused);
  __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
  __get_cpuid_count(7, 0, &unused, &later, &latest, &unused);
  if (!tenon_has_bits(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE | bit_POPCNT)) return false;
  // The system must save the wide registers, too.
  unsigned saved = 0;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
  const bool v3 = tenon_has_bits(saved, 0x06) && tenon_has_bits(later, bit_AVX2 | bit_BMI | bit_BMI2) &&
                  tenon_has_bits(extended, bit_LZCNT);
  const bool v4 = v3 && tenon_has_bits(saved, 0xe0) &&
                  tenon_has_bits(later, bit_AVX512F | bit_AVX512CD | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  if (strcmp(name, "x86-64-v4-vnni") == 0) return v4 && tenon_has_bits(latest, bit_AVX512VNNI);
  return strcmp(name, "x86-64-v3") == 0 ? v3 : strcmp(name, "x86-64-v4") == 0 && v4;
}

#elif defined(__aarch64__)
#include <sys/auxv.h>

#define TENON_ARCHITECTURE "aarch64"

static inline bool tenon_has_instruction_set(const char* name) {
  if (strcmp(name, "aarch64-dot") == 0) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return strcmp(name, "aarch64") == 0 && (getauxval(AT_HWCAP) & HWCAP_ASIMD) != 0;
}

#elif defined(__riscv) && __riscv_xlen == 64
#include <errno.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define TENON_ARCHITECTURE "riscv64"

/// Whether a vector instruction runs. A child process tries one, so that the caller's signal handlers stay as they are.
static inline bool tenon_runs_vector_instruction(void) {
  const pid_t child = fork();
  if (child == 0) {
    signal(SIGILL, _exit);
    __asm__ volatile(".4byte 0xcd027057");  // vsetivli zero, 4, e32, m1, ta, ma
    _exit(0);
  }
  int status = 1;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

static inline bool tenon_has_instruction_set(const char* name) {
  // Emulators such as QEMU 7 run vector instructions without saying that they do.
  return strcmp(name, "riscv64") == 0 &&
         ((getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0 || tenon_runs_vector_instruction());
}

#else

#define TENON_ARCHITECTURE "unknown"

static inline bool tenon_has_instruction_set(const char* name) {
  (void)name;
  return false;
}

#endif
