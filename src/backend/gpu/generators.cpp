#include "backend/gpu/generators.h"

#include "support/error.h"

namespace tenon::gpu {

std::optional<std::string> refusal(const Unit&, const Device&) { return "no GPU generator takes it"; }
Source generate(const Unit&, const Device&) { unreachable("a refused unit is not generated"); }
std::string print_kernel(const Unit&, const Device&) { unreachable("a refused unit is not generated"); }

}  // namespace tenon::gpu
