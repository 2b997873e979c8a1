find_package(GTest REQUIRED)
find_path(GRIDFIT_INCLUDE_rapidcheck rapidcheck.h REQUIRED)
find_library(GRIDFIT_LIBRARY_rapidcheck rapidcheck REQUIRED)
include(GoogleTest)

set(here ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${here})

# Compiles device code to a .ptx, .fatbin or .cubin file beside the tests.
add_custom_target(test_kernels)
function(gridfit_add_test_kernels source output)
  add_library(kernels_${output} OBJECT ${source})
  set_target_properties(kernels_${output} PROPERTIES UNITY_BUILD OFF)
  target_compile_options(kernels_${output} PRIVATE -w -UNDEBUG)
  if(output MATCHES "ptx$")
    set_target_properties(kernels_${output} PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 90-virtual)
  elseif(output MATCHES "fatbin$")
    # The fake driver reads its PTX.
    target_compile_options(kernels_${output} PRIVATE --no-compress)
    set_target_properties(kernels_${output} PROPERTIES CUDA_FATBIN_COMPILATION ON CUDA_ARCHITECTURES 90)
  else()
    set_target_properties(kernels_${output} PROPERTIES CUDA_CUBIN_COMPILATION ON CUDA_ARCHITECTURES ${test_architecture}-real)
  endif()
  add_custom_command(OUTPUT ${here}/${output} COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_OBJECTS:kernels_${output}> ${here}/${output}
                     DEPENDS kernels_${output} $<TARGET_OBJECTS:kernels_${output}>)
  target_sources(test_kernels PRIVATE ${here}/${output})
endfunction()

string(REGEX MATCH "[0-9]+" test_architecture "${CMAKE_CUDA_ARCHITECTURES};90")
foreach(name freedom styles libraries cooperative)
  gridfit_add_test_kernels(kernels/${name}.cu ${name}.ptx)
endforeach()
# The benchmark's kernels, for the planner.
foreach(name core more)
  gridfit_add_test_kernels(../benchmarks/suite/${name}.cu ${name}.ptx)
endforeach()
gridfit_add_test_kernels(kernels/resources.cu resources.cubin)
gridfit_add_test_kernels(kernels/runtime.cu runtime.fatbin)
configure_file(kernels/freedom.cu freedom.cu COPYONLY)

add_subdirectory(programs)

add_library(test_interpreter STATIC harness/block_scheduler.cpp harness/collectives.cpp harness/interpreter.cpp
                                    harness/loaded_kernel.cpp harness/semantics.cpp)
target_include_directories(test_interpreter PUBLIC .)
target_link_libraries(test_interpreter PUBLIC gridfit_compiler)
add_subdirectory(fake_driver)

add_library(test_harness STATIC harness/generator.cpp harness/pairs.cpp)
target_compile_definitions(test_harness PUBLIC GRIDFIT_SOURCE="${PROJECT_SOURCE_DIR}")
target_include_directories(test_harness SYSTEM PUBLIC ${GRIDFIT_INCLUDE_rapidcheck})
target_link_libraries(test_harness PUBLIC test_interpreter gridfit_tuner gridfit_helper gridfit_sweep GTest::gtest_main ${GRIDFIT_LIBRARY_rapidcheck})

# Tests spend their time in the libraries and in the interpreter.
target_compile_options(test_harness PUBLIC -O1)

foreach(kind unit driver gpu)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.cpp)
  add_executable(${kind}_tests ${sources})
  target_link_libraries(${kind}_tests PRIVATE test_harness)
  add_dependencies(${kind}_tests test_kernels gridfit_cli)
endforeach()

# The runtime exports none of these.
set(runtime_sources hooks/function_classes.cpp state/api_lock.cpp state/launch_call.cpp)
list(TRANSFORM runtime_sources PREPEND ${PROJECT_SOURCE_DIR}/src/runtime/)
target_sources(unit_tests PRIVATE ${runtime_sources})
find_file(GRIDFIT_TOOLKIT_TYPEDEFS cudaTypedefs.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
# scripts/bootstrap gets the header of the newest CUDA release.
find_file(GRIDFIT_NEWEST_TYPEDEFS cudaTypedefs.h HINTS ${PROJECT_SOURCE_DIR}/.deps/newest_cuda ${CUDAToolkit_INCLUDE_DIRS} NO_CACHE)
target_compile_definitions(unit_tests PRIVATE GRIDFIT_TOOLKIT_TYPEDEFS="${GRIDFIT_TOOLKIT_TYPEDEFS}"
                                              GRIDFIT_NEWEST_TYPEDEFS="${GRIDFIT_NEWEST_TYPEDEFS}"
                                              GRIDFIT_KERNEL_TUNER="${PROJECT_SOURCE_DIR}/.deps/kernel_tuner")
add_dependencies(driver_tests fake_driver call_scenarios driver_scenarios interposer newer_function loader runtime_compiler runtime_compiler_plugin)
add_dependencies(gpu_tests library_calls)

function(consumer_test name script)
  add_test(NAME Package.${name}
    COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DCPACK=${CMAKE_CPACK_COMMAND}
            -DNVCC=${CMAKE_CUDA_COMPILER} -DNVCC_HOST=${CMAKE_CUDA_HOST_COMPILER} -DCXX=${CMAKE_CXX_COMPILER}
            -DREADELF=${CMAKE_READELF} -P ${CMAKE_CURRENT_SOURCE_DIR}/consumer/${script}.cmake)
endfunction()
consumer_test(ServesAConsumerWhereverItIsUnpacked installed)
consumer_test(NeedsNoSharedLibstdcxx shared_libraries)
if(EXISTS ${PROJECT_SOURCE_DIR}/.git)
  consumer_test(CanBeFetchedOrAdded from_source)
endif()

gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
gtest_discover_tests(driver_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
# One at a time, as they disturb each other's timings.
gtest_discover_tests(gpu_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX gpu. PROPERTIES RESOURCE_LOCK gpu)
gtest_discover_tests(driver_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_PREFIX gpu. TEST_FILTER -FakeDriver*
                     PROPERTIES RESOURCE_LOCK gpu ENVIRONMENT GRIDFIT_REAL_DRIVER=1)
