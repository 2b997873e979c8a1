# Nothing is downloaded here. scripts/bootstrap unpacks what the machine lacks into this prefix.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/usr)

find_package(CUDAToolkit 13.0 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB)
# These are headers only or static, so that the runtime brings no libraries into other people's processes.
find_package(nlohmann_json 3.11)
find_package(CLI11 2.1)
find_package(Eigen3 NO_MODULE)
find_path(GRIDFIT_XXHASH_INCLUDE_DIR xxhash.h)
find_path(GRIDFIT_ZSTD_INCLUDE_DIR zstd.h)
find_path(GRIDFIT_LZ4_INCLUDE_DIR lz4.h)
find_library(GRIDFIT_ZSTD_LIBRARY libzstd.a)
find_library(GRIDFIT_LZ4_LIBRARY liblz4.a)
find_program(GRIDFIT_CUOBJDUMP cuobjdump HINTS ${CUDAToolkit_BIN_DIR})

foreach(result ZLIB_FOUND nlohmann_json_FOUND CLI11_FOUND Eigen3_FOUND GRIDFIT_XXHASH_INCLUDE_DIR GRIDFIT_CUOBJDUMP
               GRIDFIT_ZSTD_INCLUDE_DIR GRIDFIT_LZ4_INCLUDE_DIR GRIDFIT_ZSTD_LIBRARY GRIDFIT_LZ4_LIBRARY)
  if(NOT ${result})
    message(FATAL_ERROR "A dependency of gridfit is missing (${result} is false). "
                        "Run ${PROJECT_SOURCE_DIR}/scripts/bootstrap, and configure again.")
  endif()
endforeach()

# Some toolkits come without cuobjdump. gridfit then installs a copy for itself.
if(NOT EXISTS ${CUDAToolkit_BIN_DIR}/cuobjdump)
  file(REAL_PATH ${GRIDFIT_CUOBJDUMP} cuobjdump)
  file(COPY ${cuobjdump} DESTINATION ${PROJECT_BINARY_DIR}/libexec/gridfit)
endif()
