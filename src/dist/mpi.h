// The part of Open MPI that Tenon calls. The library is loaded when it is first needed. Its binary interface, in which
// every handle is a pointer, is the same from version 3 to 5, so building needs none of its files.
#pragma once

#include <string>

namespace tenon::dist {

using MpiHandle = void*;

/// The library's functions and predefined handles. An error in a call ends all ranks, with MPI's own message.
struct Mpi {
  static constexpr int kAnySource = -1;
  static constexpr int kThreadSerialized = 2;

  int (*initialized)(int* flag);
  int (*init_thread)(int* argc, char*** argv, int required, int* provided);
  int (*finalized)(int* flag);
  int (*finalize)();
  int (*comm_dup)(MpiHandle communicator, MpiHandle* copy);
  int (*comm_rank)(MpiHandle communicator, int* rank);
  int (*comm_size)(MpiHandle communicator, int* size);
  int (*isend)(const void* data, int count, MpiHandle type, int to, int tag, MpiHandle communicator,
               MpiHandle* request);
  int (*irecv)(void* data, int count, MpiHandle type, int from, int tag, MpiHandle communicator, MpiHandle* request);
  int (*testall)(int count, MpiHandle* requests, int* flag, void* statuses);
  int (*get_library_version)(char* text, int* length);
  MpiHandle comm_world;
  MpiHandle byte;
};

/// The library, or an `Error` that says how to get it.
const Mpi& load_mpi();

/// Its name and version, or that `Error`.
std::string mpi_version();

}  // namespace tenon::dist
