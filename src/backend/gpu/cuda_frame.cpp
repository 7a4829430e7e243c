// What a kernel's statements use, in CUDA C++ that needs no header.
#include <fmt/core.h>

#include "backend/gpu/emit.h"

namespace tenon::gpu {
namespace {

constexpr std::string_view kDefinitions = R"cuda(#pragma nv_diag_suppress 68, 177, 186, 550
#define uint unsigned
#define int64_t signed_word
#define uint64_t unsigned_word
#define uvec2 uint2
#define uvec4 uint4
#define helper static __device__ __forceinline__
typedef long long signed_word;
typedef unsigned long long unsigned_word;

#define as_f32 __uint_as_float
#define as_u32 __float_as_uint
#define as_f64(x) __longlong_as_double(x)
#define rint_f64 rint
#define trunc_f64 trunc
#define as_u64(x) uint64_t(__double_as_longlong(x))
#define is_nan(x) (x != x)
#define quotient(a, b) (a / b)
#define root sqrt
#define fused fma
// These are never contracted with a sum.
helper float product(float a, float b) { return __fmul_rn(a, b); }
helper double product(double a, double b) { return __dmul_rn(a, b); }
helper float rough_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
helper float rough_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

helper float from_f16(uint bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)bits));
  return x;
}
helper uint to_f16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
// Rounding into the upper half makes it free to widen the result again.
helper uint to_bf16(float x) {
  uint bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(bits) : "f"(x));
  __builtin_assume((bits & 0xffffu) == 0u);
  return bits >> 16;
}

extern __shared__ __align__(1024) uint4 pool[];
#define in_global(type, address) (*(type*)__cvta_global_to_generic(address))
#define in_shared(type, address) (*(type*)((char*)pool + uint(address)))
#define load_global1(address) uint(in_global(unsigned char, address))
#define load_global2(address) uint(in_global(unsigned short, address))
#define load_global4(address) in_global(uint, address)
#define load_global8(address) in_global(uint2, address)
#define load_global16(address) in_global(uint4, address)
#define load_shared4(address) in_shared(uint, address)
#define load_shared8(address) in_shared(uint2, address)
#define load_shared16(address) in_shared(uint4, address)
#define store_global1(address, x) in_global(unsigned char, address) = x
#define store_global2(address, x) in_global(unsigned short, address) = x
#define store_global4(address, x) in_global(uint, address) = x
#define store_global8(address, x, y) in_global(uint2, address) = make_uint2(x, y)
#define store_global16(address, x, y, z, w) in_global(uint4, address) = make_uint4(x, y, z, w)
#define store_shared4(address, x) in_shared(uint, address) = x
#define store_shared8(address, x, y) in_shared(uint2, address) = make_uint2(x, y)
#define store_shared16(address, x, y, z, w) in_shared(uint4, address) = make_uint4(x, y, z, w)
#define prefetch(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))

#define launch_word(position) launch.words[position]
#define enter_task(count) __builtin_assume(task < count)
#define synchronize __syncthreads
#define await_launch() asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory")
#define exchange(x, bit) __shfl_xor_sync(0xffffffffu, x, bit)
#define mma(type, d0, d1, d2, d3, a0, a1, a2, a3, b0, b1)                      \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "  \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)                        \
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
#define report(fault, first, second)                                 \
  if (atomicCAS(&in_global(uint, launch_word(0)), 0u, fault) == 0u) { \
    in_global(uint, launch_word(0) + 4) = uint(launch_word(1));      \
    in_global(uint64_t, launch_word(0) + 8) = first;                 \
    in_global(uint64_t, launch_word(0) + 16) = second;               \
  }
)cuda";
static_assert(kFaultAddress == 0 && kLaunchNumber == 1 && offsetof(FaultRecord, values) == 8);

constexpr std::string_view kStages = R"cuda(
#define shared_address(address) (uint(__cvta_generic_to_shared(pool)) + uint(address))
#define copy(to, from, guard) \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(guard ? 16 : 0))
// The fence shows what the thread has written to the tensor cores.
#define await_copies(pending) \
  asm volatile("cp.async.commit_group;\ncp.async.wait_group " #pending ";\nfence.proxy.async.shared::cta;" ::: "memory")
// Describes lines of 128 bytes that are swizzled in groups of eight.
#define matrix(address, part) (0x4000004000010000ul | ((shared_address(address) & 0x3ffffu) >> 4) + part / 16)
#define begin_wgmma() asm volatile("wgmma.fence.sync.aligned;" ::: "memory")
#define end_wgmma() asm volatile("wgmma.commit_group.sync.aligned;\nwgmma.wait_group.sync.aligned 1;" ::: "memory")
#define await_wgmma() asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory")
#define settle(x) asm volatile("" : "+f"(x)::"memory")
)cuda";

constexpr std::string_view kEntry = R"cuda({}
struct Launch {{
  uint64_t words[{}];
}};

extern "C" __global__ void __launch_bounds__({}) tenon_kernel(const Launch launch) {{
  const uint64_t task = blockIdx.x;
  const uint64_t thread = threadIdx.x;
  __builtin_assume(thread < {});
{}}}
)cuda";

}  // namespace

std::string cuda_frame(const std::string& statements, const kernel::Kernel& kernel, const Signature& signature) {
  std::string definitions(kDefinitions);
  if (statements.find("wgmma") != std::string::npos) definitions += kStages;
  return fmt::format(kEntry, definitions, kFirstBuffer + signature.buffers + signature.parameters, kernel.threads,
                     kernel.threads, statements);
}

}  // namespace tenon::gpu
