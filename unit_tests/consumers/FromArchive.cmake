# Packs the build with CPack, unpacks it elsewhere, and builds an outside project against it.
cmake_minimum_required(VERSION 3.22)
set(work ${BUILD_DIR}/from_archive)
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_CPACK_COMMAND} --config ${BUILD_DIR}/CPackConfig.cmake -B ${work})
file(GLOB archive ${work}/*.tar.gz)
file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${work}/unpacked)
file(REMOVE_RECURSE ${work}/_CPack_Packages)
file(GLOB prefix ${work}/unpacked/*)
file(RENAME ${prefix} ${work}/moved)

set(configure ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -DCMAKE_CXX_COMPILER=${CXX}
              -DCMAKE_PREFIX_PATH=${work}/moved)
run(${configure} -B ${work}/build)
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/consumer)

file(WRITE ${work}/other/KokkosConfig.cmake "add_library(Kokkos::kokkos INTERFACE IMPORTED)
set(Kokkos_VERSION 9.9.9)
set(Kokkos_DEVICES THREADS)")
execute_process(COMMAND ${configure} -B ${work}/mismatch -DKokkos_DIR=${work}/other
                OUTPUT_QUIET ERROR_VARIABLE errors)
if(NOT errors MATCHES "ropewalk was built with Kokkos.*9\\.9\\.9")
  message(FATAL_ERROR "Another Kokkos was not refused clearly:\n${errors}")
endif()
