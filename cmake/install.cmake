include(CMakePackageConfigHelpers)

install(TARGETS gridfit_cli RUNTIME DESTINATION bin COMPONENT program)
install(DIRECTORY include/gridfit DESTINATION include PATTERN .clang-tidy EXCLUDE)
install(TARGETS gridfit_runtime gridfit_api gridfit_loops gridfit_vector_maths EXPORT gridfit LIBRARY DESTINATION lib
        COMPONENT program)
install(DIRECTORY ${PROJECT_BINARY_DIR}/libexec/ DESTINATION libexec USE_SOURCE_PERMISSIONS OPTIONAL)
install(EXPORT gridfit NAMESPACE gridfit:: FILE gridfit-config.cmake DESTINATION lib/cmake/gridfit)
write_basic_package_version_file(gridfit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/gridfit-config-version.cmake DESTINATION lib/cmake/gridfit)
install(FILES README.md LICENSE CHANGELOG.md DESTINATION share/doc/gridfit)
install(DIRECTORY docs DESTINATION share/doc/gridfit)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_CMAKE_GENERATOR Ninja)  # with Makefiles, CPack would first build the tests and benchmarks
  include(CPack)
endif()
