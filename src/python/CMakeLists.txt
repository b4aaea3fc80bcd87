# Lets the files that include nanobind link to Kokkos without taking on its compiler.
cmake_minimum_required(VERSION 3.24)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
ropewalk_require(nanobind nanobind-static "run `${Python_EXECUTABLE} -m pip install nanobind`")

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/UnusedGpu.cmake)
endif()

# Distributions have an old DLPack, and its makers publish the header in apache-tvm-ffi.
execute_process(COMMAND ${Python_EXECUTABLE} -c
                        "import importlib.util as u; print(u.find_spec('tvm_ffi').origin)"
                OUTPUT_VARIABLE tvm_ffi_init OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(GET tvm_ffi_init PARENT_PATH tvm_ffi_dir)
find_path(dlpack_include_dir dlpack/dlpack.h PATHS "${tvm_ffi_dir}/include" NO_DEFAULT_PATH NO_CACHE)
# Spack's comes through CMAKE_PREFIX_PATH.
find_path(dlpack_include_dir dlpack/dlpack.h NO_CMAKE_SYSTEM_PATH NO_CACHE)
if(NOT dlpack_include_dir)
  message(FATAL_ERROR "ropewalk needs DLPack's header. Run "
                      "`${Python_EXECUTABLE} -m pip install apache-tvm-ffi`.")
endif()

add_library(ropewalk_python_runtime STATIC gpu.cpp runtime.cpp)
if(ROPEWALK_KOKKOS MATCHES CUDA)
  list(TRANSFORM ROPEWALK_CUDA_ARCHITECTURES PREPEND sm_ OUTPUT_VARIABLE gpus)
endif()
string(JOIN " " built_with "${ROPEWALK_KOKKOS}" ${gpus})
# A file, since nvcc_wrapper drops the spaces from a definition.
file(CONFIGURE OUTPUT built_with.hpp CONTENT "#define ROPEWALK_KOKKOS \"${built_with}\"\n")
target_include_directories(ropewalk_python_runtime PRIVATE .. ${CMAKE_CURRENT_BINARY_DIR})
if(ROPEWALK_KOKKOS MATCHES CUDA)
  target_sources(ropewalk_python_runtime PRIVATE cuda_driver.cpp gpu_copy.cpp)
  get_target_property(kokkos_type Kokkos::kokkoscore TYPE)
  if(SKBUILD AND kokkos_type STREQUAL STATIC_LIBRARY)
    # These leave nothing for the shared libraries that Kokkos names, so a wheel needs neither.
    target_link_libraries(ropewalk_python_runtime PRIVATE CUDA::cudart_static)
    target_link_options(ropewalk_python_runtime INTERFACE LINKER:--as-needed)
    set(is_self_contained ON)
  endif()
  # See gpu.cpp.
  target_link_options(ropewalk_python_runtime INTERFACE LINKER:--wrap=cudaDeviceSynchronize)
endif()
target_link_libraries(ropewalk_python_runtime PRIVATE ropewalk::ropewalk)
set_target_properties(ropewalk_python_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(SKBUILD_SABI_COMPONENT)
  # One wheel then serves every Python. What differs between them is in the package nanobind-backend.
  set(stable_abi BACKEND_MODULE nanobind_backend)
endif()
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${stable_abi}
                    arrays.cpp call_reader.cpp fields.cpp kept_rope.cpp known_tables.cpp models.cpp
                    module.cpp pytorch.cpp turn.cpp)
target_compile_features(_native PRIVATE cxx_std_20)
target_include_directories(_native PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
target_include_directories(_native SYSTEM PRIVATE ${dlpack_include_dir})
target_link_libraries(_native PRIVATE ropewalk_python_runtime)
# GCC would clear each array's description with `rep stos`, which is slow to start.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(_native PRIVATE -mstringop-strategy=libcall)
endif()
# Another extension's static Kokkos must not be mistaken for this one.
target_link_options(_native PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
if(NOT is_self_contained)
  set_target_properties(_native PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
ropewalk_skip_device_compiler(_native)
if(TARGET nanobind-static)
  ropewalk_skip_device_compiler(nanobind-static)
  set_property(TARGET nanobind-static APPEND PROPERTY COMPILE_OPTIONS -w)
endif()

install(TARGETS _native DESTINATION ropewalk COMPONENT python EXCLUDE_FROM_ALL)
