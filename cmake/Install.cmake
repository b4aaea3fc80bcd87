include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/ropewalk)
install(TARGETS ropewalk EXPORT ropewalkTargets)
install(DIRECTORY include/ropewalk TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(EXPORT ropewalkTargets NAMESPACE ropewalk:: DESTINATION ${package_directory})

configure_file(cmake/ropewalkConfig.cmake.in ropewalkConfig.cmake @ONLY)
write_basic_package_version_file(ropewalkConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/ropewalkKokkos.cmake ${PROJECT_BINARY_DIR}/ropewalkConfig.cmake
              ${PROJECT_BINARY_DIR}/ropewalkConfigVersion.cmake
        DESTINATION ${package_directory})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
