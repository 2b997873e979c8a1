gridfit_add_cuda_program(benchmark_suite suite SOURCES suite/main.cu suite/core.cu suite/more.cu suite/fields.cu
                         suite/cooperative.cu)
gridfit_add_cuda_program(benchmark_launch_cost launch_cost SOURCES launch_cost.cu LIBRARIES gridfit::gridfit)
gridfit_add_cuda_program(benchmark_calls calls SOURCES calls.cu)
gridfit_add_cuda_program(benchmark_loops loops SOURCES loops.cu LIBRARIES gridfit::loops gridfit::vector_maths)

foreach(name measure programs scale)
  add_executable(benchmark_${name} ${name}.cpp)
  set_target_properties(benchmark_${name} PROPERTIES OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(benchmark_${name} PRIVATE gridfit_sweep)
  add_dependencies(benchmark_${name} gridfit_cli)
endforeach()
add_dependencies(benchmark_measure benchmark_suite benchmark_launch_cost benchmark_calls)
target_link_libraries(benchmark_scale PRIVATE gridfit_tuning_file)
target_compile_definitions(benchmark_scale PRIVATE
  GRIDFIT_SAMPLE_TUNING="${PROJECT_SOURCE_DIR}/tests/data/version1.json" GRIDFIT_INCLUDE="${PROJECT_SOURCE_DIR}/include")
