function(run_step)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect_output pattern)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "expected ${pattern} in: ${output}")
  endif()
endfunction()

# Builds and runs the consumer in build_directory. Further arguments are passed to CMake.
function(build_and_run_consumer build_directory)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  run_step(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_FUNCTION_LIST_DIR} -B ${build_directory} -DCMAKE_CXX_COMPILER=${CXX}
       -DCMAKE_CUDA_COMPILER=${NVCC} -DCMAKE_CUDA_HOST_COMPILER=${NVCC_HOST} ${ARGN})
  run_step(${CMAKE_COMMAND} --build ${build_directory} --target consumer -j ${cores})
  run_step(${build_directory}/consumer)
  expect_output("<<<dim3\\(60, 135, 1\\), dim3\\(32, 8, 1\\), 0>>>\nsquared: 9")
endfunction()
