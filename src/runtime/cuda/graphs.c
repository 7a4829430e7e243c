#include "runtime/cuda/graphs.h"

#include <stdlib.h>
#include <string.h>

/// Of all the graphs, and of those that launch the same kernels at other sizes or addresses.
enum { kMostGraphs = 256, kMostAlikeGraphs = 8 };

/// Its arrays follow it in the same allocation.
struct CudaGraph {
  CudaGraph* next;
  void* graph;
  void* instance;
  void** nodes;
  Batch batch;  ///< What it launches now.
};

/// The driver copies the words, to which `argument` must point, in the call that takes the node.
static CudaNode node_of(const DeviceLaunch* launch, void** argument) {
  const CudaKernel* kernel = (const CudaKernel*)launch->kernel;
  return (CudaNode){.function = kernel->function,
                    .grid = {(unsigned)launch->blocks, 1, 1},
                    .block = {kernel->form.threads, 1, 1},
                    .shared_bytes = kernel->form.shared_bytes,
                    .arguments = argument};
}

static bool has_same_kernels(const Batch* one, const Batch* other) {
  if (one->count != other->count || one->word_count != other->word_count) return false;
  for (int64_t number = 0; number < one->count; ++number) {
    if (one->launches[number].kernel != other->launches[number].kernel) return false;
  }
  return true;
}

static bool launch_differs(const Batch* one, const Batch* other, int64_t number) {
  const DeviceLaunch* launch = one->launches + number;
  return launch->blocks != other->launches[number].blocks ||
         memcmp(one->words + launch->first_word, other->words + launch->first_word,
                launch->word_count * sizeof(int64_t)) != 0;
}

static void remember_batch(CudaGraph* graph, const Batch* batch) {
  memcpy(graph->batch.launches, batch->launches, batch->count * sizeof(DeviceLaunch));
  memcpy(graph->batch.words, batch->words, batch->word_count * sizeof(int64_t));
}

static CudaGraph* unlink_graph(CudaGraph** link) {
  CudaGraph* graph = *link;
  *link = graph->next;
  return graph;
}

/// The driver keeps a graph that is still running until it ends.
static void discard_graph(const CudaDriver* driver, CudaGraph* graph) {
  if (graph->instance != NULL) driver->destroy_instance(graph->instance);
  if (graph->graph != NULL) driver->destroy_graph(graph->graph);
  free(graph);
}

static CudaGraph* allocate_graph(const Batch* batch) {
  CudaGraph* graph = calloc(1, sizeof(CudaGraph) + batch->count * (sizeof(void*) + sizeof(DeviceLaunch)) +
                                   batch->word_count * sizeof(int64_t));
  if (graph == NULL) return NULL;
  graph->nodes = (void**)(graph + 1);
  DeviceLaunch* launches = (DeviceLaunch*)(graph->nodes + batch->count);
  graph->batch = (Batch){launches, batch->count, (int64_t*)(launches + batch->count), batch->word_count};
  return graph;
}

static int build_graph(const CudaDriver* driver, CudaGraph* graph, const Batch* batch) {
  int status = driver->create_graph(&graph->graph, 0);
  for (int64_t number = 0; status == 0 && number < batch->count; ++number) {
    void* words = batch->words + batch->launches[number].first_word;
    const CudaNode node = node_of(batch->launches + number, &words);
    status = driver->add_node(graph->nodes + number, graph->graph, NULL, 0, &node);
    const unsigned char kind =
        ((const CudaKernel*)batch->launches[number].kernel)->form.starts_early ? kCudaProgrammatic : 0;
    const CudaEdge edge = {.from_port = kind, .type = kind};
    if (status == 0 && number > 0)
      status = driver->add_edges(graph->graph, graph->nodes + number - 1, graph->nodes + number, &edge, 1);
  }
  return status != 0 ? status : driver->instantiate(&graph->instance, graph->graph, 0);
}

static int update_graph(const CudaDriver* driver, CudaGraph* graph, const Batch* batch) {
  int status = 0;
  for (int64_t number = 0; status == 0 && number < batch->count; ++number) {
    if (!launch_differs(batch, &graph->batch, number)) continue;
    void* words = batch->words + batch->launches[number].first_word;
    const CudaNode node = node_of(batch->launches + number, &words);
    status = driver->update_node(graph->instance, graph->nodes[number], &node);
  }
  return status;
}

/// Takes out the graph of this very batch, or else the nearest if there may be no more with its kernels.
static CudaGraph* take_graph(CudaGraphs* graphs, const Batch* batch) {
  CudaGraph** nearest = NULL;
  int64_t fewest = INT64_MAX;
  int alike = 0;
  for (CudaGraph** link = &graphs->first; *link != NULL && fewest > 0; link = &(*link)->next) {
    if (!has_same_kernels(batch, &(*link)->batch)) continue;
    ++alike;
    int64_t differences = 0;
    for (int64_t number = 0; number < batch->count; ++number)
      differences += launch_differs(batch, &(*link)->batch, number);
    if (differences > fewest) continue;
    fewest = differences;
    nearest = link;
  }
  return fewest == 0 || alike >= kMostAlikeGraphs ? unlink_graph(nearest) : NULL;
}

static void make_room(const CudaDriver* driver, CudaGraphs* graphs) {
  CudaGraph** link = &graphs->first;
  for (int kept = 1; *link != NULL && kept < kMostGraphs; ++kept) link = &(*link)->next;
  if (*link != NULL) discard_graph(driver, unlink_graph(link));
}

int tenon_replay(const CudaDriver* driver, CudaGraphs* graphs, const Batch* batch) {
  if (batch->count == 1) {
    void* words = batch->words;
    const CudaNode node = node_of(batch->launches, &words);
    return driver->launch_kernel(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, node.shared_bytes, NULL,
                                 node.arguments, NULL);
  }
  CudaGraph* graph = take_graph(graphs, batch);
  if (graph == NULL) {
    make_room(driver, graphs);
    graph = allocate_graph(batch);
    if (graph == NULL) return kCudaOutOfMemory;
  }
  const int status = graph->instance != NULL ? update_graph(driver, graph, batch) : build_graph(driver, graph, batch);
  if (status != 0) {
    discard_graph(driver, graph);
    return status;
  }
  remember_batch(graph, batch);
  graph->next = graphs->first;
  graphs->first = graph;
  return driver->launch_graph(graph->instance, NULL);
}

void tenon_forget_graphs(const CudaDriver* driver, CudaGraphs* graphs, const DeviceKernel* kernel) {
  for (CudaGraph** link = &graphs->first; *link != NULL;) {
    const Batch* batch = &(*link)->batch;
    bool uses_kernel = false;
    for (int64_t number = 0; number < batch->count; ++number) uses_kernel |= batch->launches[number].kernel == kernel;
    if (uses_kernel) {
      discard_graph(driver, unlink_graph(link));
    } else {
      link = &(*link)->next;
    }
  }
}
