ropewalk_require(GTest GTest::gmock "install it: libgmock-dev on Debian, googletest in Spack; or \
set ROPEWALK_ENABLE_TESTS=OFF")

# Tests are mostly templates that run once: optimising them would take longer than running them.
string(REGEX REPLACE "-O[0-9s]" "" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(support_sources support/arena.cpp support/check.cpp support/indices.cpp support/numbers.cpp
                    support/problem.cpp support/reference.cpp support/scenario.cpp support/tensor.cpp)
set_source_files_properties(${support_sources} PROPERTIES COMPILE_OPTIONS -O2)

# Most tests describe a call and leave the Kokkos headers to support/backend.cpp.
add_library(ropewalk_scenario_tests OBJECT ${support_sources}
  frequencies_test.cpp kv_cache_test.cpp mla_test.cpp model_config_test.cpp property_test.cpp
  rope_test.cpp)
target_include_directories(ropewalk_scenario_tests PUBLIC . ${PROJECT_SOURCE_DIR}/include)
target_compile_features(ropewalk_scenario_tests PUBLIC cxx_std_20)
target_link_libraries(ropewalk_scenario_tests PUBLIC GTest::gmock)
ropewalk_skip_device_compiler(ropewalk_scenario_tests)

add_library(ropewalk_view_tests OBJECT
  support/backend.cpp support/main.cpp
  accuracy_test.cpp conversion_test.cpp cuda_test.cpp known_values_test.cpp large_test.cpp
  launch_test.cpp real_models_test.cpp refusal_test.cpp)
target_link_libraries(ropewalk_view_tests PUBLIC ropewalk::ropewalk ropewalk_scenario_tests
                                          PRIVATE nlohmann_json::nlohmann_json)

add_executable(ropewalk_tests)
target_link_libraries(ropewalk_tests PRIVATE ropewalk_scenario_tests ropewalk_view_tests)

add_test(NAME unit COMMAND ropewalk_tests --gtest_brief=1)
