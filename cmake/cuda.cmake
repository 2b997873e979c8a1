# nvcc refuses a host compiler that is newer than itself, as nvcc 13.0 does GCC 16. The build and the program
# (src/toolkit/nvcc.cpp) both take the first of these that it accepts.
set(GRIDFIT_HOST_COMPILERS g++ g++-15 g++-14 g++-13 g++-12 g++-11 clang++)

function(gridfit_validate_host_compiler result compiler)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${compiler} -E -x cu /dev/null
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

if(NOT CMAKE_CUDA_COMPILER_LOADED)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
  if(NOT DEFINED ENV{CUDAHOSTCXX})
    find_program(CMAKE_CUDA_HOST_COMPILER NAMES $ENV{NVCC_CCBIN} ${GRIDFIT_HOST_COMPILERS}
                 VALIDATOR gridfit_validate_host_compiler)
    if(NOT CMAKE_CUDA_HOST_COMPILER)
      message(FATAL_ERROR "nvcc ${CUDAToolkit_VERSION} accepts none of the host compilers on PATH. "
                          "Install one of GCC 11 to 15 beside your own, or set CUDAHOSTCXX to its g++.")
    endif()
  endif()
  if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPU to build examples, benchmarks and tests for")
  endif()
  enable_language(CUDA)
endif()

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_STANDARD_REQUIRED ON)

# gridfit_add_cuda_program(TARGET OUTPUT_NAME SOURCES file... [LIBRARIES target...] [OPTIONS flag...])
function(gridfit_add_cuda_program target output_name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES;OPTIONS")
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  target_compile_options(${target} PRIVATE ${arg_OPTIONS})
  # The C++ compiler links, so that the program and the runtime share one sanitizer library.
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${output_name} LINKER_LANGUAGE CXX UNITY_BUILD OFF
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
