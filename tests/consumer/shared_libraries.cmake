# A binary that loads no libstdc++ starts whichever version the machine has.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)
foreach(binary bin/gridfit lib/libgridfit_runtime.so tests/unit_tests tests/gpu_tests tests/launch_api)
  run_step(${READELF} --dynamic ${BUILD}/${binary})
  expect_output("libc[.]so")
  if(output MATCHES "libstdc|libgcc_s")
    message(FATAL_ERROR "${binary} needs a shared C++ library: ${output}")
  endif()
endforeach()
