# The compiler must give each message that follows `marker` in misuse.cpp.
function(expect_errors target marker)
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${BUILD_DIR} --target ${target}
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/misuse.cpp expected REGEX "// ${marker}: ")
  list(TRANSFORM expected REPLACE ".*error: " "")
  foreach(words IN LISTS expected)
    if(NOT output MATCHES "error[^\n]*ropewalk: [^\n]*${words}")
      message(FATAL_ERROR "${output}\nThe compiler did not say: ${words}")
    endif()
  endforeach()
endfunction()

if(KOKKOS MATCHES CUDA)
  expect_errors(ropewalk_misuse "(CUDA )?error")
else()
  expect_errors(ropewalk_misuse "error")
endif()
expect_errors(ropewalk_misuse_types "type error")
