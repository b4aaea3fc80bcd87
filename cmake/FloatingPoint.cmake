# Results depend on IEEE arithmetic. These flags follow the site's own, and so undo its fast math,
# for everything that this project compiles and nothing that its users do.
set(ieee_flags -fno-fast-math -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL IntelLLVM)
  list(PREPEND ieee_flags -fp-model=precise)
endif()
add_compile_options(${ieee_flags})
add_link_options(${ieee_flags})

# Cuda.cmake has nvcc's.
if(ROPEWALK_KOKKOS MATCHES "CUDA|HIP" AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(ieee_device_flags -fno-gpu-flush-denormals-to-zero)
  if(ROPEWALK_KOKKOS MATCHES HIP)
    list(APPEND ieee_device_flags -fhip-fp32-correctly-rounded-divide-sqrt)
  endif()
endif()
# Only a target that includes Kokkos is given to the device compiler.
set(includes_kokkos $<IN_LIST:KOKKOS_DEPENDENCE,$<TARGET_PROPERTY:COMPILE_DEFINITIONS>>)
add_compile_options("$<${includes_kokkos}:${ieee_device_flags}>")
