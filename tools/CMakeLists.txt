# Developer tools. They are not installed.
add_executable(gridfit-opt gridfit-opt/main.cpp gridfit-opt/options.cpp)
target_compile_options(gridfit-opt PRIVATE -O1)
target_link_libraries(gridfit-opt PRIVATE gridfit_compiler)

add_test(NAME GridfitOpt.PrintsTheIrAfterAPass
  COMMAND gridfit-opt ${PROJECT_SOURCE_DIR}/tests/data/passes/vectorize_accesses.ptx --coarsen 4 --grid 8 --alignment 16
          --distinct --print-after vectorize_accesses)
set_tests_properties(GridfitOpt.PrintsTheIrAfterAPass PROPERTIES
  PASS_REGULAR_EXPRESSION "// IR after vectorize_accesses.*load.global.nc 16 bytes.*st.global.v4")
