add_library(ropewalk angles/tables.cpp checks/devices.cpp runtime/allocations.cpp
                     runtime/download.cpp runtime/launch.cpp runtime/status.cpp)
# The emulated GPU replaces this object.
set_source_files_properties(runtime/launch.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(ropewalk::ropewalk ALIAS ropewalk)
target_include_directories(ropewalk PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                                    PRIVATE .)
target_compile_features(ropewalk PUBLIC cxx_std_20)
target_link_libraries(ropewalk PUBLIC Kokkos::kokkos)
if(Kokkos_CXX_COMPILER_ID STREQUAL NVIDIA AND Kokkos_CXX_COMPILER_VERSION VERSION_LESS 12.4)
  # This nvcc cannot compile GCC's std::variant for C++20, so the target's users get that for C++17.
  target_compile_options(ropewalk PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:SHELL:-U__cpp_concepts -D__cpp_concepts=201907L>")
endif()
# The soname is that of the last release that changed the size of a public struct, or a signature.
set_target_properties(ropewalk PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 2.0
                      POSITION_INDEPENDENT_CODE ON)

# Adds sources to the library that have compile options of their own.
function(ropewalk_add_part name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(${name} PRIVATE cxx_std_20)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_sources(ropewalk PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

function(ropewalk_add_host_part name)
  ropewalk_add_part(${name} ${ARGN})
  ropewalk_skip_device_compiler(${name})
  target_compile_options(${name} PRIVATE -Wno-psabi)
endfunction()

ropewalk_add_host_part(ropewalk_planning
  angles/axis_map.cpp angles/frequencies.cpp angles/model_facts.cpp
  checks/checker.cpp checks/indices.cpp checks/aliasing.cpp checks/rotation.cpp checks/tokens.cpp
  kernels/cpu/instruction_set.cpp kernels/cpu/job.cpp kernels/cpu/large_stores.cpp
  kernels/cpu/page_copy.cpp kernels/cpu/parts.cpp kernels/cpu/tiles.cpp kernels/cpu/transpose.cpp
  kernels/gpu/backward_order.cpp kernels/gpu/choice.cpp kernels/gpu/team_order.cpp
  kernels/gpu/thread_order.cpp kernels/gpu/tile_order.cpp kernels/staged/staging.cpp
  operations/backward.cpp plan/backward.cpp
  operations/cache_layouts.cpp operations/cache_side.cpp operations/call.cpp
  operations/check_slots.cpp operations/copy_pages.cpp operations/grouped_layouts.cpp
  operations/hadamard.cpp operations/kv_cache.cpp operations/mla.cpp
  operations/quantised_output.cpp operations/reshape.cpp operations/rope.cpp
  operations/shift_keys.cpp operations/tensor_cache.cpp operations/tensor_norm.cpp plan/faults.cpp
  plan/packs.cpp)

ropewalk_add_host_part(ropewalk_config
  config/axes.cpp config/counts.cpp config/json.cpp config/layers.cpp config/model_config.cpp
  config/model_types.cpp config/rope_block.cpp config/rotation.cpp config/scaling_keys.cpp
  config/section.cpp config/text_model.cpp config/unknown_type.cpp config/unread_keys.cpp)
target_link_libraries(ropewalk_config PRIVATE ropewalk_rapidjson)

set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
  # Without a tuning, GCC copies a pack through memory in 16-byte pieces.
  set(avx2_flags -mavx2 -mfma -mf16c -mtune=skylake-avx512)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512vl -mavx512dq
                   -mprefer-vector-width=512)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
    list(APPEND avx512_flags -mmove-max=512)
  endif()
  target_compile_definitions(ropewalk_planning PRIVATE ROPEWALK_X86_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon)
  set(neon_flags -DROPEWALK_USE_NEON)
  target_compile_definitions(ropewalk_planning PRIVATE ROPEWALK_ARM_KERNELS)
endif()
foreach(set IN LISTS instruction_sets)
  ropewalk_add_host_part(ropewalk_${set} kernels/cpu/kernel.cpp)
  if(NOT set STREQUAL avx512)
    target_sources(ropewalk_${set} PRIVATE kernels/cpu/backward.cpp kernels/cpu/cache_reader.cpp
                                           kernels/cpu/staged.cpp)
  endif()
  target_compile_definitions(ropewalk_${set} PRIVATE ROPEWALK_INSTRUCTION_SET=${set})
  # Optimised in every build type: the kernels rely on inlining, see kernel.cpp.
  target_compile_options(ropewalk_${set} PRIVATE -O3 -fno-trapping-math -fno-math-errno
                                                 ${${set}_flags})
endforeach()

function(ropewalk_add_gpu_part name source)
  ropewalk_add_part(ropewalk_gpu_${name} runtime/gpu_${source}.cpp)
  target_compile_definitions(ropewalk_gpu_${name} PRIVATE ${ARGN})
  target_link_libraries(ropewalk_gpu_${name} PRIVATE Kokkos::kokkos)
endfunction()

if(ROPEWALK_KOKKOS MATCHES "CUDA|HIP|SYCL")
  # The types and objects that kernels/gpu/kernel_list.hpp has, with the longest first.
  foreach(object looping_teams channels teams tiles)
    foreach(element bfloat16 float16 float double uint8_t)
      if(object STREQUAL looping_teams OR element MATCHES float
         OR "${object}_${element}" STREQUAL channels_double)
        ropewalk_add_gpu_part(${object}_${element} forward ROPEWALK_ELEMENT=${element}
                              ROPEWALK_OBJECT=${object})
      endif()
    endforeach()
  endforeach()
  foreach(element bfloat16 float16 float double)
    ropewalk_add_gpu_part(backward_${element} backward ROPEWALK_ELEMENT=${element})
  endforeach()
  ropewalk_add_gpu_part(page_copy page_copy)
endif()
if(ROPEWALK_KOKKOS MATCHES SYCL)
  # Or the first launch would have the driver compile every kernel, which takes minutes.
  target_link_options(ropewalk PUBLIC -fsycl-device-code-split=per_kernel)
endif()
