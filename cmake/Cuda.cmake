if(NOT ROPEWALK_KOKKOS MATCHES CUDA)
  return()
endif()

if(Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA AND Kokkos_CXX_COMPILER_VERSION VERSION_LESS 12.2)
  message(FATAL_ERROR "ropewalk needs nvcc 12.2 or later, but this Kokkos was built with "
                      "${Kokkos_CXX_COMPILER_VERSION}.")
endif()
if(ROPEWALK_ENABLE_TESTS AND Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA
   AND Kokkos_CXX_COMPILER_VERSION VERSION_LESS 12.4)
  message(STATUS "ropewalk skips its tests, which need nvcc 12.4")
  set(ROPEWALK_ENABLE_TESTS OFF)
endif()
if(CUDAToolkit_VERSION VERSION_LESS 12.3)
  message(STATUS "ropewalk does not overlap kernels in a graph, which needs CUDA 12.3")
endif()

# See src/arch/cuda_launch.hpp.
option(ROPEWALK_CHECKED_LAUNCH "Launch as for an untested version of Kokkos" OFF)
if(Kokkos_VERSION VERSION_GREATER_EQUAL 4.7 AND Kokkos_VERSION VERSION_LESS 5.3
   AND NOT ROPEWALK_CHECKED_LAUNCH)
  add_compile_definitions(ROPEWALK_UNCHECKED_LAUNCH)
else()
  message(STATUS "ropewalk takes its checked launch, which is about 3% slower; "
                 "the other needs Kokkos 4.7 to 5.2")
endif()

set(ROPEWALK_CUDA_ARCHITECTURES "" CACHE STRING "NVIDIA GPUs to compile for beside Kokkos's, as 80;90")
string(REGEX MATCH "(VOLTA|TURING|AMPERE|ADA|HOPPER|BLACKWELL)([0-9]+)" unused "${Kokkos_ARCH}")
set(kokkos_architecture "${CMAKE_MATCH_2}")
# These undo a site's fast math; see FloatingPoint.cmake.
set(nvcc_flags "--ftz=false --prec-div=true --prec-sqrt=true")
foreach(architecture IN LISTS ROPEWALK_CUDA_ARCHITECTURES)
  if(NOT architecture MATCHES "^[0-9]+$" OR NOT Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA)
    message(FATAL_ERROR "ROPEWALK_CUDA_ARCHITECTURES has '${architecture}'. It needs numbers such "
                        "as 80;90, and a Kokkos that was built with nvcc.")
  elseif(architecture LESS kokkos_architecture)
    message(FATAL_ERROR "ROPEWALK_CUDA_ARCHITECTURES has ${architecture}, where this Kokkos cannot "
                        "start. Use a Kokkos that was built for the oldest GPU of the list.")
  elseif(NOT architecture EQUAL kokkos_architecture)
    string(APPEND nvcc_flags " -gencode=arch=compute_${architecture},code=sm_${architecture}")
  endif()
endforeach()

# nvcc_wrapper refuses a second architecture, and before Kokkos 4.7 it does not know the other flags.
# But nvcc also takes flags from its environment.
get_directory_property(kokkos_launcher RULE_LAUNCH_COMPILE)
set_property(DIRECTORY PROPERTY RULE_LAUNCH_COMPILE
             "env NVCC_APPEND_FLAGS=\"$$NVCC_APPEND_FLAGS ${nvcc_flags}\" ${kokkos_launcher}")
