include(${CMAKE_CURRENT_LIST_DIR}/ropewalkKokkos.cmake)

# Finds `package` unless a parent project has `target` already, or stops with `remedy`.
macro(ropewalk_require package target remedy)
  if(NOT TARGET ${target})
    find_package(${package} ${ARGN} QUIET CONFIG)
    if(NOT ${package}_FOUND)
      message(FATAL_ERROR "ropewalk needs ${package}. Add its prefix to CMAKE_PREFIX_PATH, or "
                          "${remedy}.")
    endif()
  endif()
endmacro()

ropewalk_require(Kokkos Kokkos::kokkos "install it: `spack install kokkos`, or for one CPU thread \
on Debian 12 `apt-get install libtrilinos-kokkos-dev`")
ropewalk_repair_kokkos()
ropewalk_describe_kokkos(ROPEWALK_KOKKOS)
message(STATUS "ropewalk uses Kokkos ${ROPEWALK_KOKKOS}")

# RapidJSON's one release has no target, and its snapshots spell the variable another way.
ropewalk_require(RapidJSON ropewalk_rapidjson "install it: rapidjson-dev on Debian, rapidjson in Spack")
add_library(ropewalk_rapidjson INTERFACE IMPORTED)
target_include_directories(ropewalk_rapidjson INTERFACE ${RAPIDJSON_INCLUDE_DIRS}
                                                        ${RapidJSON_INCLUDE_DIRS})
# That release has an error in a template that nobody uses, which newer Clangs would look into.
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang|IntelLLVM" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
  target_compile_options(ropewalk_rapidjson INTERFACE -fdelayed-template-parsing
                                                      -Wno-delayed-template-parsing-in-cxx20)
endif()

if(ROPEWALK_ENABLE_TESTS OR ROPEWALK_ENABLE_PERF)
  ropewalk_require(nlohmann_json nlohmann_json::nlohmann_json
                   "install it: nlohmann-json3-dev on Debian, nlohmann-json in Spack" 3.8)
endif()

# For a target that does not include Kokkos. Kokkos's own launcher passes such targets by; this
# does the same where nvcc_wrapper or hipcc is the project's compiler.
function(ropewalk_skip_device_compiler target)
  if(CMAKE_CXX_COMPILER MATCHES "nvcc_wrapper$")
    target_compile_options(${target} PRIVATE --host-only)
  elseif(CMAKE_CXX_COMPILER MATCHES "hipcc$")
    target_compile_options(${target} PRIVATE "SHELL:-x c++")
  endif()
endfunction()
