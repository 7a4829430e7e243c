#include "runtime/executor.h"

#include <cfenv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"

namespace tenon::runtime {

/// The memory of one run, kept for the next. Its arrays follow it in the same allocation.
struct Workspace {
  Pages pages;
  int64_t* sizes;
  int64_t* step_sizes;
  void** addresses;
  void** step_buffers;
};

namespace {

Workspace* create_workspace(const PlanHeader& plan) {
  const size_t words = size_t{plan.sizes.count} + plan.most_sizes + plan.buffers.count + plan.most_buffers;
  auto* workspace = static_cast<Workspace*>(calloc(1, sizeof(Workspace) + words * sizeof(int64_t)));
  if (workspace == nullptr) return nullptr;
  workspace->sizes = reinterpret_cast<int64_t*>(workspace + 1);
  workspace->step_sizes = workspace->sizes + plan.sizes.count;
  workspace->addresses = reinterpret_cast<void**>(workspace->step_sizes + plan.most_sizes);
  workspace->step_buffers = workspace->addresses + plan.buffers.count;
  return workspace;
}

void destroy_workspace(Workspace* workspace) {
  if (workspace != nullptr) unmap_pages(workspace->pages);
  free(workspace);
}

bool out_of_memory(Message& message, int64_t bytes) {
  snprintf(message.text, sizeof message.text, "out of memory: the run needs %" PRId64 " bytes in one piece", bytes);
  return false;
}

/// One step's kernel and arguments, and the first fault that any of its tasks meets.
struct Launch {
  KernelFunction kernel;
  void* const* buffers;
  const int64_t* sizes;
  char* scratch;
  int64_t scratch_bytes;
  std::atomic<int32_t> fault{0};
  int64_t values[2] = {};
};

void run_task(void* context, int64_t task, int thread) {
  Launch& launch = *static_cast<Launch*>(context);
  int64_t values[2];
  const int32_t fault =
      launch.kernel(launch.buffers, launch.sizes, task, launch.scratch + thread * launch.scratch_bytes, values);
  if (int32_t none = 0; fault != 0 && launch.fault.compare_exchange_strong(none, fault)) {
    launch.values[0] = values[0];
    launch.values[1] = values[1];
  }
}

}  // namespace

/// One run, from sizes to the last step.
class Run {
 public:
  Run(Executor& executor, Workspace& workspace, const Host& host, Message& message)
      : executor_(executor), plan_(*executor.program_.plan), workspace_(workspace), host_(host), message_(message) {}

  bool execute(const Argument* inputs) {
    bool succeeded =
        resolve_sizes(plan_, inputs, executor_.threads_, workspace_.sizes, message_) && reserve() && place(inputs);
    for (int32_t step = 0; succeeded && step <= plan_.steps.count; ++step) {
      if (host_.observe != nullptr) host_.observe(host_.context, step);
      if (step < plan_.steps.count) succeeded = launch(step);
    }
    if (pool_ != nullptr) leave(*pool_);
    return succeeded;
  }

 private:
  int64_t size(Slot slot) const { return workspace_.sizes[slot]; }

  const int64_t* collect(Table<Slot> slots) const {
    int64_t* next = workspace_.step_sizes;
    for (const Slot slot : records(plan_, slots)) *next++ = size(slot);
    return workspace_.step_sizes;
  }

  bool reserve() {
    int64_t scratch = 0;
    int64_t bytes = 0;
    if (__builtin_mul_overflow(size(plan_.scratch_bytes), executor_.threads_, &scratch) ||
        __builtin_add_overflow(scratch, size(plan_.arena_bytes), &bytes)) {
      return out_of_memory(message_, INT64_MAX);
    }
    if (bytes > workspace_.pages.bytes) {
      unmap_pages(workspace_.pages);
      workspace_.pages = map_pages(bytes);
      if (workspace_.pages.data == nullptr) return out_of_memory(message_, bytes);
    }
    scratch_ = workspace_.pages.data + size(plan_.arena_bytes);
    if (host_.relocate != nullptr) scratch_ = static_cast<char*>(host_.relocate(host_.context, scratch_, scratch));
    return true;
  }

  bool place(const Argument* inputs) {
    void** next = workspace_.addresses;
    for (const Buffer& buffer : records(plan_, plan_.buffers)) {
      if (buffer.space == Buffer::output) {
        *next = host_.allocate_output(host_.context, buffer.port,
                                      collect(records(plan_, plan_.outputs)[buffer.port].shape));
        if (*next++ == nullptr) return out_of_memory(message_, size(buffer.bytes));
        continue;
      }
      const char* base = buffer.space == Buffer::weights ? executor_.program_.weights : workspace_.pages.data;
      const void* address = buffer.space == Buffer::input ? inputs[buffer.port].data : base + size(buffer.offset);
      *next++ = host_.relocate != nullptr ? host_.relocate(host_.context, address, size(buffer.bytes))
                                          : const_cast<void*>(address);
    }
    return true;
  }

  bool launch(int32_t number) {
    const Step& step = records(plan_, plan_.steps)[number];
    void** next = workspace_.step_buffers;
    for (const int32_t buffer : records(plan_, step.buffers)) *next++ = workspace_.addresses[buffer];
    const int64_t* sizes = collect(step.sizes);
    if (step.kernel == kHostKernel)
      return host_.run_step(host_.context, number, workspace_.step_buffers, sizes, message_);

    Launch launch{executor_.program_.kernels[step.kernel], workspace_.step_buffers, sizes, scratch_,
                  size(plan_.scratch_bytes)};
    const int64_t tasks = size(step.tasks);
    const bool shared = tasks > 1 && tasks <= INT32_MAX;
    if (shared && pool_ == nullptr) pool_ = executor_.enter_pool();
    if (shared && pool_ != nullptr) {
      run_job(*pool_, {run_task, &launch, tasks});
    } else {
      for (int64_t task = 0; task < tasks && launch.fault.load() == 0; ++task) run_task(&launch, task, 0);
    }
    const int32_t fault = launch.fault.load();
    if (fault == 0) return true;
    return report(message_, records(plan_, records(plan_, step.faults)[fault - 1]), launch.values[0], launch.values[1]);
  }

  Executor& executor_;
  const PlanHeader& plan_;
  Workspace& workspace_;
  const Host& host_;
  Message& message_;
  char* scratch_ = nullptr;
  Pool* pool_ = nullptr;
};

Executor::~Executor() {
  destroy_pool(pool_.load());
  for (const auto& idle : idle_workspaces_) destroy_workspace(idle.load());
}

Pool* Executor::enter_pool() {
  if (threads_ == 1) return nullptr;
  Pool* pool = pool_.load();
  if (pool == nullptr || !is_own(*pool)) {
    // A parent's pool is left allocated, since another thread may be looking at it.
    Pool* fresh = create_pool(threads_);
    if (!pool_.compare_exchange_strong(pool, fresh)) destroy_pool(fresh);
    pool = pool_.load();
  }
  return pool != nullptr && try_enter(*pool) ? pool : nullptr;
}

bool Executor::run(const Argument* inputs, const Host& host, Message& message) {
  if (program_.plan->magic != kPlanMagic || program_.plan->version != kPlanVersion) {
    return report(message, "the plan is of a format that this runtime does not know");
  }
  Workspace* workspace = nullptr;
  for (auto& idle : idle_workspaces_) {
    if (idle.load(std::memory_order_relaxed) != nullptr) workspace = idle.exchange(nullptr);
    if (workspace != nullptr) break;
  }
  if (workspace == nullptr) workspace = create_workspace(*program_.plan);
  if (workspace == nullptr) return report(message, "out of memory");

  // Another library may have turned on flush-to-zero or another rounding.
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  const bool succeeded = Run(*this, *workspace, host, message).execute(inputs);
  fesetenv(&callers);

  for (auto& idle : idle_workspaces_) {
    if (Workspace* none = nullptr; idle.compare_exchange_strong(none, workspace)) return succeeded;
  }
  destroy_workspace(workspace);
  return succeeded;
}

}  // namespace tenon::runtime
