#include "core/ranks.h"

#include <nanobind/stl/string.h>

#include "dist/choice.h"

namespace tenon::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

nb::list gather(const nb::bytes& bytes) {
  const std::string_view own(bytes.c_str(), bytes.size());
  const std::vector<std::string> all = [&] {
    const nb::gil_scoped_release released;
    return dist::World::join().gather(own);
  }();
  nb::list result;
  for (const std::string& each : all) result.append(nb::bytes(each.data(), each.size()));
  return result;
}

}  // namespace

void bind_ranks(nb::module_& module) {
  using dist::SplitOptions;
  const auto create = [](SplitOptions* options, std::string parallel, int64_t memory, int micro_batches) {
    new (options) SplitOptions{std::move(parallel), memory, {.micro_batches = micro_batches}};
  };
  nb::class_<SplitOptions>(module, "SplitOptions").def("__init__", create, "parallel"_a, "memory"_a, "micro_batches"_a);
  module.def("launched_ranks", dist::launched_ranks);
  module.def("own_rank", [] { return dist::World::join().rank(); }, nb::call_guard<nb::gil_scoped_release>());
  module.def("gather", gather, "data"_a);
}

}  // namespace tenon::python
