# Runs at every build, so that results name the commit that they were measured on. A copy of the
# source may lie inside another repository, such as Spack's, whose commit is not ours.
set(commit "$Format:%H$")  # git archive fills this in.
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
if(EXISTS ${root}/.git)
  execute_process(COMMAND git describe --always --dirty --abbrev=40 --exclude=*
                  WORKING_DIRECTORY ${root} OUTPUT_VARIABLE commit
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT commit MATCHES "^[0-9a-f]")
  set(commit unknown)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/commit.hpp.in commit.hpp @ONLY)
