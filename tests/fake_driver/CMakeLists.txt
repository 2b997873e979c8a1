# A libcuda.so.1 that runs kernels in the PTX interpreter, so that the runtime is tested with no GPU.
add_library(fake_driver SHARED device.cpp graphs.cpp kernels.cpp memory.cpp unsupported.cc)
set_source_files_properties(unsupported.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fake_driver PRIVATE test_interpreter gridfit_gpu gridfit_toolkit)
target_compile_options(fake_driver PRIVATE -O1)
target_link_options(fake_driver PRIVATE -Wl,-Bsymbolic -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# One thread may still run a kernel while another exits, so the interpreter's tables must not be destroyed.
target_sources(fake_driver PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/state/static_destructors.cpp)
target_link_options(fake_driver PRIVATE -Wl,--wrap=__cxa_atexit)
