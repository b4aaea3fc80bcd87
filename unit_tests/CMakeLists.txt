ropewalk_require(GTest GTest::gmock "install it: libgmock-dev on Debian, googletest in Spack; or \
set ROPEWALK_ENABLE_TESTS=OFF")

# Tests are mostly templates that run once: optimising them would take longer than running them.
string(REGEX REPLACE "-O[0-9s]" "" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(support_sources support/arena.cpp support/check.cpp support/groups.cpp support/indices.cpp
                    support/numbers.cpp support/problem.cpp support/reference.cpp
                    support/scenario.cpp support/tensor.cpp)
set_source_files_properties(${support_sources} PROPERTIES COMPILE_OPTIONS -O2)

# Most tests describe a call and leave the Kokkos headers to support/backend.cpp.
add_library(ropewalk_scenario_tests OBJECT ${support_sources}
  angles/frequencies_test.cpp config/model_config_test.cpp kernels/mapping_test.cpp
  operations/extensions_test.cpp operations/kv_cache_test.cpp operations/mla_test.cpp
  operations/property_test.cpp operations/rope_test.cpp)
target_include_directories(ropewalk_scenario_tests PUBLIC . .. ../include)
target_compile_features(ropewalk_scenario_tests PUBLIC cxx_std_20)
target_link_libraries(ropewalk_scenario_tests PUBLIC GTest::gmock)
ropewalk_skip_device_compiler(ropewalk_scenario_tests)

# The emulated GPU runs these and the scenario tests too.
add_library(ropewalk_test_backends OBJECT support/backend.cpp support/main.cpp
  angles/grid_test.cpp angles/model_facts_test.cpp checks/coverage_test.cpp
  kernels/saturation_test.cpp operations/backward_test.cpp operations/batch_test.cpp
  operations/page_copy_test.cpp)
target_link_libraries(ropewalk_test_backends PUBLIC ropewalk::ropewalk ropewalk_scenario_tests)

add_library(ropewalk_view_tests OBJECT
  angles/accuracy_test.cpp checks/indices_test.cpp checks/refusal_test.cpp
  config/real_models_test.cpp device/cache_rows_test.cpp device/device_functions_test.cpp
  kernels/conversion_test.cpp kernels/cpu_test.cpp kernels/large_test.cpp
  kernels/many_tokens_test.cpp kernels/scalars_test.cpp operations/known_values_test.cpp
  runtime/cuda_test.cpp runtime/graph_test.cpp runtime/launch_test.cpp runtime/overlap_test.cpp
  runtime/warp_test.cpp)
ropewalk_find_kokkos_kernels(kokkos_kernels)
target_include_directories(ropewalk_view_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ropewalk_view_tests PUBLIC ropewalk::ropewalk ropewalk_scenario_tests
                                          PRIVATE nlohmann_json::nlohmann_json ${kokkos_kernels})

add_executable(ropewalk_tests)
target_link_libraries(ropewalk_tests PRIVATE ropewalk_scenario_tests ropewalk_test_backends
                                             ropewalk_view_tests)

if(CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "ropewalk skips the death tests, which would restart outside the emulator")
  set(cannot_run :*DeathTest*)
endif()
add_test(NAME unit COMMAND ropewalk_tests --gtest_filter=-Property*${cannot_run})
set_tests_properties(unit PROPERTIES
                     ENVIRONMENT ROPEWALK_REFERENCE_DIR=${CMAKE_CURRENT_SOURCE_DIR}/config/expected)
add_test(NAME unit_properties COMMAND ropewalk_tests --gtest_filter=Property*)
set(on_host -*Cuda*:*HIP*:*SYCL*${cannot_run})
if(ROPEWALK_KOKKOS MATCHES "OPENMP|THREADS")
  add_test(NAME unit_on_five_threads COMMAND ropewalk_tests --gtest_filter=*Cpu*:Indices*:${on_host})
  set_tests_properties(unit_on_five_threads PROPERTIES ENVIRONMENT KOKKOS_NUM_THREADS=5)
endif()
foreach(set portable avx2)
  if(TARGET ropewalk_${set})
    add_test(NAME unit_up_to_${set} COMMAND ropewalk_tests
             --gtest_filter=Conversions*:Accuracy*:KnownValues*:Property*:*Cpu*:${on_host})
    set_tests_properties(unit_up_to_${set} PROPERTIES ENVIRONMENT ROPEWALK_MAX_CPU_ISA=${set})
  endif()
endforeach()
if(TARGET ropewalk_avx2)
  # The linker could pick a shared function's AVX-512 copy for a CPU that lacks it.
  add_test(NAME vector_code_stays_private COMMAND ${CMAKE_NM} --defined-only --extern-only
           $<TARGET_OBJECTS:ropewalk_avx2> $<TARGET_OBJECTS:ropewalk_avx512>)
  set_tests_properties(vector_code_stays_private PROPERTIES PASS_REGULAR_EXPRESSION choose_token_kernel
                       FAIL_REGULAR_EXPRESSION " W _Z")
endif()

add_executable(ropewalk_fast_math_tests kernels/fast_math_test.cpp)
target_include_directories(ropewalk_fast_math_tests PRIVATE .)
target_compile_options(ropewalk_fast_math_tests PRIVATE -O2 -ffast-math)
target_link_options(ropewalk_fast_math_tests PRIVATE -ffast-math)
target_link_libraries(ropewalk_fast_math_tests PRIVATE ropewalk::ropewalk GTest::gmock)
add_test(NAME fast_math_application COMMAND ropewalk_fast_math_tests)

# With a GPU, the tests above run its kernels for real.
if(NOT ROPEWALK_KOKKOS MATCHES "CUDA|HIP|SYCL" AND CMAKE_SYSTEM_NAME STREQUAL Linux
   AND NOT CMAKE_CROSSCOMPILING AND NOT ROPEWALK_SKIP_EMULATED_GPU)
  add_subdirectory(emulated_gpu)
endif()

foreach(target ropewalk_misuse ropewalk_misuse_types)
  add_library(${target} OBJECT EXCLUDE_FROM_ALL misuse.cpp)
  target_link_libraries(${target} PRIVATE ropewalk::ropewalk)
endforeach()
target_compile_definitions(ropewalk_misuse_types PRIVATE ROPEWALK_MISUSE_TYPES)
add_test(NAME misuse_does_not_compile
         COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${CMAKE_BINARY_DIR} "-DKOKKOS=${ROPEWALK_KOKKOS}"
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/ExpectErrors.cmake)

file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR}/include
     ${PROJECT_SOURCE_DIR}/include/ropewalk/*.hpp ${PROJECT_SOURCE_DIR}/include/ropewalk/device/*.hpp)
add_library(ropewalk_header_check OBJECT EXCLUDE_FROM_ALL)
target_link_libraries(ropewalk_header_check PRIVATE ropewalk::ropewalk)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(ropewalk_header_check PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp)
endforeach()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_CXX_FLAGS MATCHES sanitize)
  add_test(NAME installed_package
           COMMAND ${CMAKE_COMMAND} -DBUILD_DIR=${PROJECT_BINARY_DIR} -DCXX=${CMAKE_CXX_COMPILER}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/consumers/FromArchive.cmake)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  get_target_property(config_sources ropewalk_config SOURCES)
  list(APPEND config_sources angles/axis_map.cpp angles/frequencies.cpp)
  list(TRANSFORM config_sources PREPEND ${PROJECT_SOURCE_DIR}/src/)
  add_executable(ropewalk_config_fuzzer EXCLUDE_FROM_ALL config/fuzzer.cpp ${config_sources})
  target_include_directories(ropewalk_config_fuzzer PRIVATE ../include ../src)
  target_compile_features(ropewalk_config_fuzzer PRIVATE cxx_std_20)
  target_compile_options(ropewalk_config_fuzzer PRIVATE -O1 -fsanitize=fuzzer)
  target_link_libraries(ropewalk_config_fuzzer PRIVATE ropewalk_rapidjson -fsanitize=fuzzer)
  if(CMAKE_CXX_FLAGS MATCHES sanitize)
    set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/config/fuzz_seeds)
    file(COPY ${seeds} DESTINATION .)
    add_test(NAME fuzz_config COMMAND ropewalk_config_fuzzer -runs=20000 -seed=1 fuzz_seeds)
  endif()
endif()
