# The package for find_package(brisknet): the headers, and the static library for BRISKNET_ISA.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/brisknet)

set_target_properties(brisknet_${BRISKNET_ISA} PROPERTIES EXCLUDE_FROM_ALL OFF EXPORT_NAME brisknet
                                                          OUTPUT_NAME brisknet)
install(TARGETS brisknet_${BRISKNET_ISA} EXPORT brisknet-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT brisknet-targets NAMESPACE brisknet:: DESTINATION ${package_folder})
install(DIRECTORY cpp/include/brisknet TYPE INCLUDE)
install(DIRECTORY licenses TYPE DOC)

configure_file(cmake/brisknet-config.cmake.in brisknet-config.cmake @ONLY)
write_basic_package_version_file(brisknet-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/brisknet-config.cmake
              ${PROJECT_BINARY_DIR}/brisknet-config-version.cmake DESTINATION ${package_folder})
