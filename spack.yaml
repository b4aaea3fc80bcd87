# `spack -e . install` builds this checkout. docs/install.md says how to change the spec.
spack:
  repos:
    ropewalk: $env/cmake/spack_repo/ropewalk
  specs:
    - ropewalk@main +cuda cuda_arch=90 +openmp +perf
  develop:
    ropewalk:
      spec: ropewalk@=main
      path: .
  # The tested versions, unless the spec asks for others.
  packages:
    kokkos:
      prefer: ["@4.7.01"]
    cuda:
      prefer: ["@13.0"]
  concretizer:
    unify: true
