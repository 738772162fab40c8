# Installs the headers and a CMake package that works from any prefix.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/opwright)
configure_package_config_file(cmake/opwright-config.cmake.in opwright-config.cmake
                              INSTALL_DESTINATION ${package_dir}
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(opwright-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(DIRECTORY include/opwright TYPE INCLUDE)
install(DIRECTORY cmake/ DESTINATION ${package_dir}
        FILES_MATCHING PATTERN *.cmake PATTERN install.cmake EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/opwright-config.cmake
              ${PROJECT_BINARY_DIR}/opwright-config-version.cmake
        DESTINATION ${package_dir})
