# Tells whoever runs `pip install` if the package will not use this machine's GPU.
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../tools/find_gpu OUTPUT_VARIABLE gpu ERROR_QUIET)
string(REGEX MATCH "^[A-Za-z]+" maker "${gpu}")
if(NOT maker OR ROPEWALK_KOKKOS MATCHES CUDA)
  return()
endif()

set(notice "ropewalk will NOT use the ${maker} GPU, because ")
if(maker STREQUAL NVIDIA)
  string(APPEND notice "Kokkos ${ROPEWALK_KOKKOS} has no CUDA. To use it, run:\n"
                       "  Kokkos_ROOT=/path/to/cuda/kokkos pip install .")
else()
  string(APPEND notice "its Python package runs on CUDA and CPUs only. To use it from C++, start with:\n"
                       "  ./run bench")
endif()
message(WARNING "${notice}")
# Without -v, pip hides the output of a build that succeeds.
execute_process(COMMAND sh -c [[printf '\n%s\n' "$1" >/dev/tty]] sh "${notice}" ERROR_QUIET)
