# The same scenarios, built with each of the nvcc flags that change what gridfit sees. CMake would add its own.
set(real sm_${test_architecture})
set(flags_static -arch=${real} -lineinfo)
set(flags_per_thread -arch=${real} --default-stream=per-thread --cudart=none -l:libcudart.so.13 -Xlinker=-rpath,${CUDAToolkit_LIBRARY_DIR})
set(flags_relocatable -arch=${real} -rdc=true)
set(flags_debug -arch=${real} -G)
set(flags_library.so -arch=${real} -shared -Xcompiler=-fPIC -DAS_LIBRARY)
set(flags_jit)
set(flags_no_ptx -gencode=arch=compute_${test_architecture},code=${real})
add_custom_target(test_programs ALL)
foreach(build static per_thread relocatable debug library.so jit no_ptx)
  add_custom_command(OUTPUT ${here}/scenarios_${build} DEPENDS scenarios.cu VERBATIM
    COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -O1 -w ${flags_${build}}
            ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.cu -L${CUDAToolkit_LIBRARY_DIR} -o ${here}/scenarios_${build})
  target_sources(test_programs PRIVATE ${here}/scenarios_${build})
endforeach()

gridfit_add_cuda_program(scenarios_linked scenarios_linked SOURCES scenarios.cu LIBRARIES gridfit::runtime OPTIONS -w)
gridfit_add_cuda_program(launch_api launch_api SOURCES launch_api.cu LIBRARIES gridfit::gridfit)
gridfit_add_cuda_program(loops_api loops_api SOURCES loops_api.cu LIBRARIES gridfit::loops gridfit::vector_maths OPTIONS -w)
gridfit_add_cuda_program(mistakes mistakes SOURCES mistakes.cu OPTIONS -w -lineinfo)
gridfit_add_cuda_program(driver_api driver_api SOURCES driver_api.cu LIBRARIES CUDA::cuda_driver OPTIONS -w)
set_target_properties(scenarios_linked launch_api loops_api mistakes driver_api PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${here})
# The driver is linked through the toolkit's stub, which must not be found at run time.
set_target_properties(driver_api PROPERTIES SKIP_BUILD_RPATH ON)

add_library(plugin MODULE plugin.cu)
target_compile_options(plugin PRIVATE -w)
target_link_libraries(plugin PRIVATE gridfit::gridfit)
set_target_properties(plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${here} LINKER_LANGUAGE CXX)

add_executable(loader loader.cpp)
target_link_libraries(loader PRIVATE ${CMAKE_DL_LIBS})
configure_file(frameworks.py ${here}/frameworks.py COPYONLY)

add_executable(driver_scenarios driver_scenarios.cpp)
target_link_libraries(driver_scenarios PRIVATE gridfit_options CUDA::cuda_driver)
target_compile_options(driver_scenarios PRIVATE -O1)
set_target_properties(driver_scenarios PROPERTIES SKIP_BUILD_RPATH ON)
foreach(name interposer newer_function)
  add_library(${name} MODULE ${name}.cpp)
  set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${here})
endforeach()
