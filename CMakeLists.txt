cmake_minimum_required(VERSION 3.24)
project(gridfit VERSION 0.1.0 DESCRIPTION "Takes the guessing out of CUDA launches" LANGUAGES CXX)

option(GRIDFIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(GRIDFIT_BUILD_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(GRIDFIT_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
set(GRIDFIT_SANITIZERS "" CACHE STRING "Sanitizers for all host code, such as address;undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree is laid out like an installation, so that programs find their parts in the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

list(TRANSFORM GRIDFIT_SANITIZERS PREPEND -fsanitize= OUTPUT_VARIABLE sanitizer_flags)
if(sanitizer_flags)
  list(APPEND sanitizer_flags -fno-sanitize-recover=all -g1)
endif()
# A project that adds gridfit and names no build type still gets a fast runtime.
add_compile_options(${sanitizer_flags} $<$<CONFIG:>:-O2>)
add_link_options(${sanitizer_flags})

include(cmake/dependencies.cmake)
include(cmake/cuda_program.cmake)

add_subdirectory(src)
include(cmake/install.cmake)

if(GRIDFIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()
if(GRIDFIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
