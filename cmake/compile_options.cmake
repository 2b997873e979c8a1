list(TRANSFORM GRIDFIT_SANITIZERS PREPEND -fsanitize= OUTPUT_VARIABLE sanitizer_flags)
if(sanitizer_flags)
  list(APPEND sanitizer_flags -fno-sanitize-recover=all -g1)
  list(TRANSFORM sanitizer_flags PREPEND -Xcompiler= OUTPUT_VARIABLE nvcc_sanitizer_flags)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizer_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_sanitizer_flags}>")
  add_link_options("$<HOST_LINK:${sanitizer_flags}>")
else()
  # What GCC 16 builds must start where libstdc++ is older, and the runtime must not depend on the program's.
  add_link_options($<HOST_LINK:-static-libstdc++> $<HOST_LINK:-static-libgcc>)
endif()

# -O3 takes a quarter longer to compile. A project that adds gridfit with no build type also gets a fast runtime.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
add_compile_options($<$<CONFIG:>:-O2>)

# For all of gridfit's host code.
add_library(gridfit_options INTERFACE)
target_compile_options(gridfit_options INTERFACE -Wall -Wextra -Wpedantic -Wno-missing-field-initializers -ffunction-sections)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
  # GCC 13 reports the inactive alternatives of a std::variant that is moved.
  target_compile_options(gridfit_options INTERFACE -Wno-maybe-uninitialized)
endif()
target_include_directories(gridfit_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gridfit_options SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${GRIDFIT_XXHASH_INCLUDE_DIR})
target_link_libraries(gridfit_options INTERFACE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(gridfit_options INTERFACE LINKER:--gc-sections)

# The standard library's headers take 3 s in each translation unit, which is more than most source files do.
set(CMAKE_UNITY_BUILD ${GRIDFIT_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
