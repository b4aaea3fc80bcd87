# Runs at every build, so that results name the commit that they were measured on.
execute_process(COMMAND git describe --always --dirty --abbrev=12
                WORKING_DIRECTORY ${CMAKE_CURRENT_LIST_DIR} OUTPUT_VARIABLE commit
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/build_facts.hpp.in build_facts.hpp @ONLY)
