// An attention layer, sharded by heads. Each rank has its own cache, and only the sums of its
// norms, which go across heads, need communication.
#include <mpi.h>

#include "sharded_layer.hpp"

namespace {

/// Through the host, so that MPI need not know of GPUs.
void add_over_ranks(const Matrix& sums) {
  Kokkos::fence();
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), sums);
  MPI_Allreduce(MPI_IN_PLACE, host.data(), static_cast<int>(host.size()), MPI_FLOAT, MPI_SUM,
                MPI_COMM_WORLD);
  Kokkos::deep_copy(sums, host);
}

int run(const ropewalk::RopeConfig& config, int rank, int ranks) {
  if (kKeyHeads % ranks != 0) {
    std::fprintf(stderr, "The number of ranks needs to divide %d key heads.\n", kKeyHeads);
    return 2;
  }
  const Vector mine = ShardedLayer(config, rank, ranks, add_over_ranks).generate();
  const int per_token = static_cast<int>(mine.size()) / kTokens;
  Vector all(mine.size() * ranks);
  for (int t = 0; t < kTokens; ++t) {
    MPI_Gather(&mine[t * per_token], per_token, MPI_DOUBLE, &all[t * per_token * ranks], per_token,
               MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
  if (rank != 0) return 0;
  const Vector alone = ShardedLayer(config, 0, 1, [](const Matrix& /*complete*/) {}).generate();
  // A gemm may sum in another order for a narrower matrix.
  return compare("sharded against one rank", all, alone, 1e-5);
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
