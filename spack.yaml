# `spack -e . install` builds this checkout. For a CPU: `spack -e . change ropewalk@main ~cuda +openmp`.
spack:
  repos:
    ropewalk: $env/cmake/spack_repo/ropewalk
  specs:
    - ropewalk@main +cuda cuda_arch=90 +openmp +perf
  develop:
    ropewalk:
      spec: ropewalk@=main
      path: .
  concretizer:
    unify: true
