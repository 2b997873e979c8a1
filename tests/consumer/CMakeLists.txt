# A user's project. METHOD selects how it imports gridfit, and LOCATION is the repository or directory.
cmake_minimum_required(VERSION 4.4)
set(CMAKE_CUDA_ARCHITECTURES 90)
set(CMAKE_CUDA_STANDARD 17)
project(consumer LANGUAGES CXX CUDA)

if(METHOD STREQUAL find_package)
  find_package(gridfit REQUIRED)
elseif(METHOD STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(gridfit GIT_REPOSITORY ${LOCATION} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(gridfit)
else()
  add_subdirectory(${LOCATION} _deps/gridfit-build)
endif()

add_executable(consumer main.cu)
target_link_libraries(consumer PRIVATE gridfit::loops gridfit::vector_maths)
