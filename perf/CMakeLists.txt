set(otherwise "; or set ROPEWALK_ENABLE_PERF=OFF")
ropewalk_require(benchmark benchmark::benchmark "install it: libbenchmark-dev on Debian${otherwise}")
ropewalk_require(CLI11 CLI11::CLI11 "install it: libcli11-dev on Debian${otherwise}")

add_custom_target(ropewalk_build_facts BYPRODUCTS commit.hpp VERBATIM
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/BuildFacts.cmake)

set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
if(ROPEWALK_KOKKOS MATCHES "CUDA" AND Kokkos_CXX_COMPILER_ID STREQUAL "NVIDIA")
  string(APPEND compiler ", with a Kokkos built by nvcc ${Kokkos_CXX_COMPILER_VERSION}")
endif()
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
string(REGEX REPLACE " +" " " flags
       "${CMAKE_BUILD_TYPE} build: ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
configure_file(build_facts.hpp.in build_facts.hpp @ONLY)

# The cases are compiled in, so that the installed program needs no files.
set(built_in_cases "")
foreach(workload multi_lora decode_write partial_rope mla_concat gqa_layer mla_layer layer device_functions host
                 models)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cases/${workload}.json)
  file(READ cases/${workload}.json text)
  string(APPEND built_in_cases "{\"${workload}.json\", R\"json(${text})json\"},\n")
endforeach()
configure_file(built_in_cases.hpp.in built_in_cases.hpp @ONLY)

# All that needs no Kokkos.
add_library(ropewalk_perf_driver OBJECT
  driver/options.cpp driver/runner.cpp driver/selection.cpp driver/suite.cpp
  results/baseline.cpp results/page.cpp results/plot.cpp results/report.cpp results/summary.cpp
  workloads/case.cpp workloads/case_file.cpp workloads/model_cases.cpp workloads/operands.cpp
  workloads/rules.cpp workloads/sweep.cpp workloads/token_indices.cpp
  yardsticks/ceiling_host.cpp)
add_dependencies(ropewalk_perf_driver ropewalk_build_facts)
target_include_directories(ropewalk_perf_driver PUBLIC .
                           PRIVATE ../include ../src ${CMAKE_CURRENT_BINARY_DIR})
target_compile_features(ropewalk_perf_driver PRIVATE cxx_std_20)
target_link_libraries(ropewalk_perf_driver PUBLIC benchmark::benchmark
                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ropewalk_rapidjson)
ropewalk_skip_device_compiler(ropewalk_perf_driver)
# Only the ceiling is timed. To optimise the rest fully would take longer than to run it.
target_compile_options(ropewalk_perf_driver PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(yardsticks/ceiling_host.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

add_executable(ropewalk_perf driver/machine.cpp driver/profiler.cpp main.cpp yardsticks/ceiling.cpp)
target_link_libraries(ropewalk_perf PRIVATE ropewalk::ropewalk ropewalk_perf_driver)
install(TARGETS ropewalk_perf)

ropewalk_find_kokkos_kernels(kernels)
if(kernels)
  target_compile_definitions(ropewalk_perf_driver PUBLIC ROPEWALK_PERF_HAS_BLAS)
  set(layer_source fixtures/layer_fixture.cpp)
else()
  message(STATUS "ropewalk skips the layer benchmark: there is no matching Kokkos Kernels")
endif()

set(spaces Host)
if(ROPEWALK_KOKKOS MATCHES "CUDA|HIP|SYCL")
  list(APPEND spaces Device)
endif()
foreach(space IN LISTS spaces)
  add_library(ropewalk_perf_${space} OBJECT fixtures/call_fixture.cpp ${layer_source})
  # The two fixtures share most of their templates, and need not wait for the library's build.
  set_target_properties(ropewalk_perf_${space} PROPERTIES UNITY_BUILD ON OPTIMIZE_DEPENDENCIES ON)
  target_include_directories(ropewalk_perf_${space} PRIVATE . ..)
  target_compile_definitions(ropewalk_perf_${space} PRIVATE ROPEWALK_PERF_SPACE=${space})
  target_link_libraries(ropewalk_perf_${space} PRIVATE ropewalk::ropewalk ${kernels})
  target_link_libraries(ropewalk_perf PRIVATE ropewalk_perf_${space})
endforeach()

if(ROPEWALK_ENABLE_TESTS)
  add_subdirectory(tests)
endif()
