#include "dist/mpi.h"

#include <dlfcn.h>

#include "support/error.h"

namespace tenon::dist {
namespace {

constexpr const char* kLibrary = "libmpi.so.40";
constexpr size_t kLongestVersion = 8192;

Mpi open_library() {
  // Its components are libraries too, which look for its symbols.
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr)
    fail("Open MPI cannot be loaded ({}); on Debian run: sudo apt-get install openmpi-bin", dlerror());
  const auto find = [&]<typename Pointer>(Pointer& pointer, const char* name) {
    pointer = reinterpret_cast<Pointer>(dlsym(library, name));
    if (pointer == nullptr) fail("{} lacks {}, so it is not Open MPI", kLibrary, name);
  };
  Mpi mpi{};
  find(mpi.initialized, "MPI_Initialized");
  find(mpi.init_thread, "MPI_Init_thread");
  find(mpi.finalized, "MPI_Finalized");
  find(mpi.finalize, "MPI_Finalize");
  find(mpi.comm_dup, "MPI_Comm_dup");
  find(mpi.comm_rank, "MPI_Comm_rank");
  find(mpi.comm_size, "MPI_Comm_size");
  find(mpi.isend, "MPI_Isend");
  find(mpi.irecv, "MPI_Irecv");
  find(mpi.testall, "MPI_Testall");
  find(mpi.get_library_version, "MPI_Get_library_version");
  find(mpi.comm_world, "ompi_mpi_comm_world");
  find(mpi.byte, "ompi_mpi_byte");
  return mpi;
}

}  // namespace

const Mpi& load_mpi() {
  static const Mpi kMpi = open_library();
  return kMpi;
}

std::string mpi_version() {
  std::string text(kLongestVersion, '\0');
  int length = 0;
  load_mpi().get_library_version(text.data(), &length);
  return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
}

}  // namespace tenon::dist
