cmake_minimum_required(VERSION 3.22)

file(STRINGS include/ropewalk/version.hpp version_lines REGEX "^#define ROPEWALK_VERSION_")
list(TRANSFORM version_lines REPLACE "[^0-9]" "")
list(JOIN version_lines . version)
project(ropewalk VERSION ${version} LANGUAGES CXX
        DESCRIPTION "RoPE, paged KV-cache writes and MLA concats at memory speed, on Kokkos")

option(ROPEWALK_ENABLE_TESTS "Build the tests; needs GoogleTest and nlohmann-json"
       ${PROJECT_IS_TOP_LEVEL})
option(ROPEWALK_ENABLE_PERF "Build the perf suite; needs Google Benchmark, CLI11 and nlohmann-json"
       ${PROJECT_IS_TOP_LEVEL})
option(ROPEWALK_ENABLE_EXAMPLES "Build the examples; some need Kokkos Kernels, and one MPI"
       ${PROJECT_IS_TOP_LEVEL})
option(ROPEWALK_ENABLE_PYTHON "Build the Python module; pip sets this" OFF)
option(ROPEWALK_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/FloatingPoint.cmake)
include(cmake/Warnings.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(ROPEWALK_ENABLE_PYTHON)
  add_subdirectory(src/python)
endif()
if(ROPEWALK_ENABLE_TESTS)
  enable_testing()
  add_subdirectory(unit_tests)
endif()
if(ROPEWALK_ENABLE_EXAMPLES)
  add_subdirectory(examples)
endif()
if(ROPEWALK_ENABLE_PERF)
  add_subdirectory(perf)
endif()
