#include <mpi.h>

#include <cstdio>
#ifdef __CUDA_ARCH__
#include "device.h"
#endif

template <class Body> __global__ void run(Body body) { body(); }

int main(int argc, char **) {
  int version, subversion;
  MPI_Get_version(&version, &subversion);
  if (argc > 1) run<<<1, 1>>>([] __device__() {});
  std::printf("%s from MPI %s\n", GREETING, version == MPI_VERSION ? "as compiled" : "of another version");
}
