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
  concretizer:
    unify: true
