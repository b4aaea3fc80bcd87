# Part of ropewalk's build, or a project of its own against an install.
cmake_minimum_required(VERSION 3.22)
if(NOT TARGET ropewalk::ropewalk)
  project(ropewalk_examples CXX)
  set(CMAKE_CXX_EXTENSIONS OFF)
  find_package(ropewalk REQUIRED)
  enable_testing()
endif()

function(add_example name)
  cmake_parse_arguments(example "" "" "LIBRARIES;LAUNCHER;ARGUMENTS" ${ARGN})
  add_executable(ropewalk_${name} ${name}.cpp)
  target_link_libraries(ropewalk_${name} PRIVATE ropewalk::ropewalk ${example_LIBRARIES})
  add_test(NAME example_${name} COMMAND ${example_LAUNCHER} $<TARGET_FILE:ropewalk_${name}> ${example_ARGUMENTS}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

add_example(rope)
add_example(tour)
add_example(tutorial)
add_example(training)
add_example(device_functions)
# SYCL's CPU device would take many minutes for the size that suits a GPU.
add_example(decode_attention ARGUMENTS 3 150)
foreach(format float8_e4m3 vllm_int8 nvfp4_swizzled mxfp8)
  add_test(NAME example_decode_attention_${format} COMMAND ropewalk_decode_attention 2 40 ${format})
endforeach()

ropewalk_find_kokkos_kernels(kernels)
if(NOT kernels)
  message(STATUS "ropewalk skips the layer examples: there is no matching Kokkos Kernels")
  return()
endif()
add_example(gqa_layer LIBRARIES ${kernels})
add_example(mla_layer LIBRARIES ${kernels})

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND OR NOT MPIEXEC_EXECUTABLE)
  message(STATUS "ropewalk skips the sharded example: there is no MPI")
  return()
endif()
add_example(gqa_mpi LIBRARIES ${kernels} MPI::MPI_CXX
            LAUNCHER ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2)
# Lets Open MPI start two ranks in a container.
set_property(TEST example_gqa_mpi PROPERTY ENVIRONMENT OMPI_ALLOW_RUN_AS_ROOT=1
             OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1)
