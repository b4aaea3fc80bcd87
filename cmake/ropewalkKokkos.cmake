# Everything that differs between Kokkos's CMake packages. Installed with ropewalk's own.

# Debian 12's Kokkos::kokkos names an include directory that does not exist.
function(ropewalk_repair_kokkos)
  get_target_property(is_imported Kokkos::kokkos IMPORTED)
  get_target_property(directories Kokkos::kokkos INTERFACE_INCLUDE_DIRECTORIES)
  if(is_imported AND directories AND Kokkos_INCLUDE_DIRS AND NOT EXISTS "${directories}")
    set_target_properties(Kokkos::kokkos PROPERTIES
                          INTERFACE_INCLUDE_DIRECTORIES "${Kokkos_INCLUDE_DIRS}")
  endif()
endfunction()

# Sets `result` to the target of the Kokkos Kernels that goes with the Kokkos in use, or to nothing.
function(ropewalk_find_kokkos_kernels result)
  set(${result} "" PARENT_SCOPE)
  if(TARGET trilinos_kokkoscore)
    find_package(KokkosKernels QUIET)
  elseif(NOT TARGET Kokkos::kokkoskernels)
    find_package(KokkosKernels ${Kokkos_VERSION_MAJOR}.${Kokkos_VERSION_MINOR} QUIET)
  endif()
  foreach(target trilinos_kokkoskernels Kokkos::kokkoskernels)
    if(TARGET ${target})
      set(${result} ${target} PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Sets `result` to what compiled code depends on, such as "4.7.1 CUDA OPENMP SERIAL HOPPER90".
function(ropewalk_describe_kokkos result)
  set(parts ${Kokkos_VERSION})
  foreach(backend CUDA HIP SYCL OPENMP THREADS SERIAL)
    if(Kokkos_ENABLE_${backend} OR backend IN_LIST Kokkos_DEVICES)
      list(APPEND parts ${backend})
    endif()
  endforeach()
  list(APPEND parts ${Kokkos_ARCH})
  list(JOIN parts " " description)
  set(${result} "${description}" PARENT_SCOPE)
endfunction()
