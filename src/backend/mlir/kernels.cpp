#include "backend/mlir/kernels.h"

#include <fmt/format.h>

#include "backend/mlir/spelling.h"
#include "backend/mlir/stages.h"
#include "plan/memory.h"

namespace tenon::mlir {
namespace {

constexpr const char* kPointer = "!llvm.ptr";
/// What a `memref<?xi8>` is in LLVM: two pointers, an offset, a size and a stride.
constexpr const char* kDescriptor = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>";

Size bytes_of(const Type& type) { return product(type.shape) * size_of(type.dtype); }

/// Shows the runtime's buffers to a unit as tensors, and keeps its first fault for the runtime to report.
class KernelWriter {
 public:
  explicit KernelWriter(const Unit& unit) : unit_(unit) {}

  Kernel write(const std::string& name) && {
    const std::string body = w_.region([&] { write_body(); });
    const Ssas arguments = {buffers_, sizes_, w_.fresh("i64"), scratch_, fault_values_};
    return {fmt::format("func.func @{}({}) -> i32 {}\n", name, declarations_of(arguments), body), std::move(needs_)};
  }

 private:
  void write_body() {
    for (size_t position = 0; position < unit_.parameter_count; ++position) {
      const Ssa size = load(element(sizes_, position, "i64"), "i64");
      w_.define(Size::symbol(parameter_name(position)), w_.convert("arith.index_cast", size, "index"));
    }
    fault_ = w_.add(kPointer, fmt::format("llvm.alloca {} x i32 : (i32) -> !llvm.ptr", number(1).name));
    store(number(0), fault_);
    const Graph& graph = unit_.graph;
    Surroundings around{.allocate = std::bind_front(&KernelWriter::allocate, this),
                        .outline = [this](const Type& type) { return as_tensor(view(scratch_, type), type); },
                        .on_fault = std::bind_front(&KernelWriter::report, this)};
    const auto next_buffer = [&](const Type& type) {
      return view(load(element(buffers_, around.inputs.size(), kPointer), kPointer), type);
    };
    for (const Input& input : graph.inputs())
      around.inputs.push_back(as_tensor(next_buffer(graph[input.node].type), graph[input.node].type));
    const Type& type = graph[graph.outputs()[0].node].type;
    const Ssa memory = next_buffer(type);
    around.destination = as_tensor(memory, type);
    const Ssa result = write_unit(w_, unit_, around);
    w_.add(fmt::format("bufferization.materialize_in_destination {} in writable {} : ({}, {}) -> ()", result.name,
                       memory.name, result.type, memory.type));
    w_.finish("return", {load(fault_, "i32")});
  }

  Ssa number(size_t value) { return w_.constant({DType::i32, value}); }
  Ssa integer(const Size& size) { return w_.convert("arith.index_cast", w_.size(size), "i64"); }

  Ssa element(const Ssa& pointer, const Size& position, std::string_view type) {
    return w_.pure(kPointer, fmt::format("llvm.getelementptr {}[{}] : (!llvm.ptr, i64) -> !llvm.ptr, {}", pointer.name,
                                         integer(position).name, type));
  }
  Ssa load(const Ssa& pointer, const std::string& type) {
    return w_.add(type, fmt::format("llvm.load {} : !llvm.ptr -> {}", pointer.name, type));
  }
  void store(const Ssa& value, const Ssa& pointer) {
    w_.add(fmt::format("llvm.store {}, {} : {}, !llvm.ptr", value.name, pointer.name, value.type));
  }

  /// The memory at `pointer` as a memref of the type.
  Ssa view(const Ssa& pointer, const Type& type) {
    Ssa descriptor = w_.pure(kDescriptor, fmt::format("llvm.mlir.zero : {}", kDescriptor));
    const std::pair<const char*, Ssa> fields[] = {
        {"0", pointer}, {"1", pointer}, {"3, 0", integer(bytes_of(type))}, {"4, 0", integer(1)}};
    for (const auto& [place, value] : fields) {
      descriptor = w_.pure(kDescriptor, fmt::format("llvm.insertvalue {}, {}[{}] : {}", value.name, descriptor.name,
                                                    place, kDescriptor));
    }
    const Ssa bytes = w_.convert("builtin.unrealized_conversion_cast", descriptor, "memref<?xi8>");
    const std::string memref = shaped_type(type, "memref");
    const Ssa start = w_.size(0);
    return w_.add(memref, fmt::format("memref.view {}[{}][{}] : {} to {}", bytes.name, start.name,
                                      names_of(w_.dynamic_sizes(type.shape)), bytes.type, memref));
  }

  Ssa as_tensor(const Ssa& memref, const Type& type) {
    return w_.add(shaped_type(type), fmt::format("bufferization.to_tensor {} restrict writable : {} to {}", memref.name,
                                                 memref.type, shaped_type(type)));
  }

  Ssa allocate(const Type& type) {
    const Ssa pointer = element(scratch_, needs_.scratch_bytes, "i8");
    needs_.scratch_bytes = needs_.scratch_bytes + round_up(bytes_of(type), kBufferAlignment);
    return as_tensor(view(pointer, type), type);
  }

  void report(const Ssa& holds, NodeId culprit, const Ssas& shown) {
    needs_.faults.push_back(culprit);
    const Ssa is_settled = w_.apply("arith.ori", {holds, w_.compare("ne", load(fault_, "i32"), number(0))});
    const auto record = [&] {
      store(number(needs_.faults.size()), fault_);
      for (size_t position = 0; position < shown.size(); ++position)
        store(shown[position], element(fault_values_, position, "i64"));
      return Ssas{};
    };
    w_.choose(is_settled, [] { return Ssas{}; }, record);
  }

  const Unit& unit_;
  Writer w_{Writer::Locations::omitted};
  Ssa buffers_ = w_.fresh(kPointer);
  Ssa sizes_ = w_.fresh(kPointer);
  Ssa scratch_ = w_.fresh(kPointer);
  Ssa fault_values_ = w_.fresh(kPointer);
  Ssa fault_;  ///< Points at the number to return.
  KernelNeeds needs_;
};

}  // namespace

Kernel generate(const Unit& unit, const std::string& name) { return KernelWriter(unit).write(name); }

std::string lowering_pipeline() {
  return "builtin.module(one-shot-bufferize,func.func(convert-linalg-to-loops,arith-expand{include-bf16=true},"
         "canonicalize,lower-affine,convert-scf-to-cf),convert-to-llvm,reconcile-unrealized-casts)";
}

}  // namespace tenon::mlir
