# One library for each directory. Each may use only those that it names, so dependencies point one way.
function(gridfit_library directory)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  add_library(gridfit_${directory} STATIC ${sources})
  list(TRANSFORM ARGN PREPEND gridfit_)
  target_link_libraries(gridfit_${directory} PUBLIC ${ARGN})
endfunction()

gridfit_library(support options)
gridfit_library(hardware support)
gridfit_library(ptx hardware)
gridfit_library(tuning hardware)
gridfit_library(search ptx tuning)
gridfit_library(toolkit hardware)
gridfit_library(report hardware)
gridfit_library(gpu search)
gridfit_library(tuner gpu toolkit report)
gridfit_library(advice ptx toolkit report)
gridfit_library(sweep gpu toolkit report)
target_link_libraries(gridfit_sweep PRIVATE ZLIB::ZLIB Eigen3::Eigen)
list(JOIN GRIDFIT_HOST_COMPILERS : host_compilers)
target_compile_definitions(gridfit_toolkit PRIVATE GRIDFIT_HOST_COMPILERS="${host_compilers}")

add_library(gridfit_helpers OBJECT gpu/helpers.cu)
set_target_properties(gridfit_helpers PROPERTIES CUDA_FATBIN_COMPILATION ON CUDA_ARCHITECTURES all-major UNITY_BUILD OFF)
# A source file cannot depend on $<TARGET_OBJECTS>, so the fat binary gets a fixed path.
set(helpers ${CMAKE_CURRENT_BINARY_DIR}/helpers.fatbin)
add_custom_command(OUTPUT ${helpers} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:gridfit_helpers> ${helpers}
                   DEPENDS gridfit_helpers $<TARGET_OBJECTS:gridfit_helpers>)
target_sources(gridfit_gpu PRIVATE ${helpers})
set_source_files_properties(gpu/workbench.cpp PROPERTIES
  OBJECT_DEPENDS ${helpers} COMPILE_DEFINITIONS GRIDFIT_HELPERS_FATBIN="${helpers}")

file(GLOB sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(gridfit_runtime SHARED ${sources})
add_library(gridfit::runtime ALIAS gridfit_runtime)
set_target_properties(gridfit_runtime PROPERTIES EXPORT_NAME runtime LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
target_link_libraries(gridfit_runtime PRIVATE gridfit_tuner gridfit_advice)
target_link_options(gridfit_runtime
  PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map
  INTERFACE $<HOST_LINK:LINKER:--no-as-needed>)

# The C++ API is headers over the runtime.
add_library(gridfit_api INTERFACE)
add_library(gridfit::gridfit ALIAS gridfit_api)
set_target_properties(gridfit_api PROPERTIES EXPORT_NAME gridfit)
target_include_directories(gridfit_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(gridfit_api INTERFACE cxx_std_17)
target_link_libraries(gridfit_api INTERFACE gridfit_runtime)

add_library(gridfit_loops INTERFACE)
add_library(gridfit::loops ALIAS gridfit_loops)
set_target_properties(gridfit_loops PROPERTIES EXPORT_NAME loops)
target_compile_options(gridfit_loops INTERFACE "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-Xcompiler=-fopenmp>")
target_link_options(gridfit_loops INTERFACE $<HOST_LINK:-fopenmp>)
target_link_libraries(gridfit_loops INTERFACE gridfit_api)

add_library(gridfit_vector_maths INTERFACE)
add_library(gridfit::vector_maths ALIAS gridfit_vector_maths)
set_target_properties(gridfit_vector_maths PROPERTIES EXPORT_NAME vector_maths)
target_compile_options(gridfit_vector_maths INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fno-math-errno>)
target_compile_definitions(gridfit_vector_maths INTERFACE GRIDFIT_VECTOR_MATHS)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(gridfit_cli ${sources})
set_target_properties(gridfit_cli PROPERTIES OUTPUT_NAME gridfit)
# CLI11 is most of this code, and parsing options needs no speed.
target_compile_options(gridfit_cli PRIVATE -O1)
target_compile_definitions(gridfit_cli PRIVATE GRIDFIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(gridfit_cli PRIVATE gridfit_tuner gridfit_advice gridfit_sweep CLI11::CLI11)
add_dependencies(gridfit_cli gridfit_runtime)
