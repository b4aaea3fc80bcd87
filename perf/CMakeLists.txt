set(otherwise "; or set ROPEWALK_ENABLE_PERF=OFF")
ropewalk_require(benchmark benchmark::benchmark "install it: libbenchmark-dev on Debian${otherwise}")
ropewalk_require(CLI11 CLI11::CLI11 "install it: libcli11-dev on Debian${otherwise}")

add_custom_target(ropewalk_build_facts BYPRODUCTS build_facts.hpp VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DROPEWALK_KOKKOS=${ROPEWALK_KOKKOS}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/BuildFacts.cmake)

add_library(ropewalk_perf_driver OBJECT case.cpp options.cpp report.cpp runner.cpp suite.cpp
                                        touch_host.cpp workloads.cpp)
add_dependencies(ropewalk_perf_driver ropewalk_build_facts)
target_include_directories(ropewalk_perf_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR}
                           ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_features(ropewalk_perf_driver PRIVATE cxx_std_20)
target_link_libraries(ropewalk_perf_driver PUBLIC benchmark::benchmark PRIVATE CLI11::CLI11)
ropewalk_skip_device_compiler(ropewalk_perf_driver)

add_executable(ropewalk_perf machine.cpp main.cpp profiler.cpp touch.cpp)
target_include_directories(ropewalk_perf PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ropewalk_perf PRIVATE ropewalk::ropewalk ropewalk_perf_driver)
install(TARGETS ropewalk_perf)

ropewalk_find_kokkos_kernels(kernels)
if(kernels)
  target_compile_definitions(ropewalk_perf_driver PUBLIC ROPEWALK_PERF_HAS_BLAS)
  set(layer_source layer_fixture.cpp)
else()
  message(STATUS "ropewalk skips the layer benchmark: there is no matching Kokkos Kernels")
endif()

set(spaces Host)
if(ROPEWALK_KOKKOS MATCHES "CUDA|HIP|SYCL")
  list(APPEND spaces Device)
endif()
foreach(space IN LISTS spaces)
  add_library(ropewalk_perf_${space} OBJECT gqa_fixture.cpp mla_fixture.cpp ${layer_source})
  target_compile_definitions(ropewalk_perf_${space} PRIVATE ROPEWALK_PERF_SPACE=${space})
  target_link_libraries(ropewalk_perf_${space} PRIVATE ropewalk::ropewalk ${kernels})
  target_link_libraries(ropewalk_perf PRIVATE ropewalk_perf_${space})
endforeach()

if(ROPEWALK_ENABLE_TESTS)
  add_test(NAME perf_checks_every_arm
           COMMAND ropewalk_perf --workload W1,W2,W3,W4,W5,W6,layer --quick --batch-size 2
                   --seq-len 3 --num-heads 4 --head-size 64 --samples 1 --max-sets 2 --profile
                   --save-path ${CMAKE_CURRENT_BINARY_DIR}/results)
  add_test(NAME perf_names_a_bad_option COMMAND ropewalk_perf --head-size 16 --rotary-dim 32)
  set_tests_properties(perf_names_a_bad_option PROPERTIES
                       PASS_REGULAR_EXPRESSION "--rotary-dim needs to be at most --head-size")
endif()
