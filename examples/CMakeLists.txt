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
if(Kokkos_VERSION VERSION_GREATER_EQUAL 4.7 AND NOT SYCL IN_LIST Kokkos_DEVICES)
  add_example(graph)
endif()
add_example(device_functions)
# SYCL's CPU device would take many minutes for the size that suits a GPU.
add_example(decode_attention ARGUMENTS 3 150)
foreach(format float8_e4m3 vllm_int8 nvfp4_swizzled mxfp8)
  add_test(NAME example_decode_attention_${format} COMMAND ropewalk_decode_attention 2 40 ${format})
endforeach()

ropewalk_find_kokkos_kernels(kernels)
if(NOT kernels)
  message(STATUS "ropewalk skips the examples of layers and of a model: there is no matching Kokkos Kernels")
  return()
endif()
add_example(mla_layer LIBRARIES ${kernels})

# It needs a model, so unit_tests/manual runs it.
find_package(nlohmann_json 3.8 QUIET)
if(nlohmann_json_FOUND)
  add_executable(ropewalk_llama llama.cpp)
  target_link_libraries(ropewalk_llama PRIVATE ropewalk::ropewalk ${kernels} nlohmann_json::nlohmann_json)
else()
  message(STATUS "ropewalk skips the Llama example: there is no nlohmann-json")
endif()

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
