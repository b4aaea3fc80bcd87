// The layer sharded by heads. Each rank has its own cache, and ropewalk needs no communication.
#include <mpi.h>

#include "gqa_layer.hpp"

namespace {

int run(const ropewalk::RopeConfig& config, int rank, int ranks) {
  if (kKeyHeads % ranks != 0) {
    std::fprintf(stderr, "The number of ranks needs to divide %d key heads.\n", kKeyHeads);
    return 2;
  }
  const Vector mine = GqaLayer(config, rank, ranks).generate();
  const int per_token = static_cast<int>(mine.size()) / kTokens;
  Vector all(mine.size() * ranks);
  for (int t = 0; t < kTokens; ++t) {
    MPI_Gather(&mine[t * per_token], per_token, MPI_DOUBLE, &all[t * per_token * ranks], per_token,
               MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  // A gemm may sum in another order for a narrower matrix.
  return rank == 0 ? compare("sharded against one rank", all, GqaLayer(config).generate(), 1e-5)
                   : 0;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Kokkos::initialize(argc, argv);
  const int result = run(ropewalk::read_config(argc > 1 ? argv[1] : "config.json"), rank, ranks);
  Kokkos::finalize();
  MPI_Finalize();
  return result;
}
