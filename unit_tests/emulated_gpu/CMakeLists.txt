# The scenario tests once more, with the GPU's kernels running on the CPU.
foreach(element bfloat16 float16 float double uint8_t)
  add_library(ropewalk_emulated_${element} OBJECT kernels.cpp)
  target_compile_definitions(ropewalk_emulated_${element} PRIVATE ROPEWALK_ELEMENT=${element})
  target_compile_options(ropewalk_emulated_${element} PRIVATE -O0)
  list(APPEND kernels ropewalk_emulated_${element})
endforeach()
add_library(ropewalk_emulated_launch OBJECT fibers.cpp launch.cpp)
# Fortified, _longjmp refuses to change stacks.
target_compile_options(ropewalk_emulated_launch PRIVATE -O2 -U_FORTIFY_SOURCE)
foreach(part IN LISTS kernels ITEMS ropewalk_emulated_launch)
  target_include_directories(${part} PRIVATE .. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_features(${part} PRIVATE cxx_std_20)
  target_compile_options(${part} PRIVATE -Wno-psabi)
  target_compile_definitions(${part} PRIVATE ROPEWALK_NO_FORCED_INLINING)
endforeach()

add_executable(ropewalk_emulated_tests)
target_link_libraries(ropewalk_emulated_tests PRIVATE ropewalk_emulated_launch ${kernels}
                      ropewalk_scenario_tests ropewalk_test_backends)

# The lanes of a warp, and the threads that the GPU runs at once. The 16-bit types have the same
# variants, so each run leaves one of them out.
foreach(gpu "16;8;float16" "32;8;bfloat16" "32;262144;float16" "64;64;float16")
  list(GET gpu 0 lanes)
  list(GET gpu 1 threads)
  list(GET gpu 2 left_out)
  set(name unit_emulated_gpu_${lanes}_lanes_${threads}_threads)
  add_test(NAME ${name} COMMAND ropewalk_emulated_tests --gtest_filter=*/*:-*_${left_out})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "ROPEWALK_EMULATED_LANES=${lanes};ROPEWALK_EMULATED_THREADS=${threads}")
endforeach()
