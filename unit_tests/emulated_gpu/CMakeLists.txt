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
  target_compile_definitions(${part} PRIVATE ROPEWALK_EMULATED_GPU)
endforeach()

add_executable(ropewalk_emulated_tests backward_list_test.cpp kernel_list_test.cpp)
target_include_directories(ropewalk_emulated_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ropewalk_emulated_tests PRIVATE ropewalk_emulated_launch ${kernels}
                      ropewalk_scenario_tests ropewalk_test_backends)

add_test(NAME unit_emulated_gpu_kernel_list COMMAND ropewalk_emulated_tests --gtest_filter=*KernelList.*)

# The lanes of a warp, the threads that the GPU runs at once, a team's bytes of scratch memory, and the
# tensors of a launch. The 16-bit types have the same kernels, so each run leaves one of them out.
foreach(gpu "64;8;38912;2;float16" "32;8;38912;4;bfloat16" "32;262144;38912;4;float16"
            "32;64;1024;4;float16")
  list(POP_FRONT gpu lanes threads scratch tensors left_out)
  set(name unit_emulated_gpu_${lanes}_lanes_${threads}_threads)
  add_test(NAME ${name} COMMAND ropewalk_emulated_tests --gtest_filter=*/*:-*_${left_out})
  set(settings LANES=${lanes} THREADS=${threads} SCRATCH=${scratch} TENSORS=${tensors})
  list(TRANSFORM settings PREPEND ROPEWALK_EMULATED_)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${settings}")
endforeach()
