# For `pip install`: builds with the CUDA toolkit in pip's build environment, so that the machine needs none.
find_program(CMAKE_CUDA_COMPILER nvcc PATHS ${CMAKE_PREFIX_PATH} PATH_SUFFIXES nvidia/cu13/bin NO_DEFAULT_PATH REQUIRED)
cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH toolkit_bin_directory)
cmake_path(GET toolkit_bin_directory PARENT_PATH CUDAToolkit_ROOT)
# nvcc looks for its libraries in lib64, and the packages have them in lib.
string(APPEND CMAKE_CUDA_FLAGS " -L\"${CUDAToolkit_ROOT}/lib\"")
execute_process(COMMAND ${CMAKE_COMMAND} -E env --modify PATH=path_list_prepend:${toolkit_bin_directory} CXX=${CMAKE_CXX_COMPILER}
                        ${PROJECT_SOURCE_DIR}/scripts/bootstrap COMMAND_ERROR_IS_FATAL ANY)
