# Makes the package, unpacks it to a path with a space, and uses it from there.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)
set(work_directory ${BUILD}/tests/installed)
file(REMOVE_RECURSE ${work_directory})

run_step(${CPACK} --config ${BUILD}/CPackConfig.cmake -B ${work_directory} -D CPACK_PACKAGE_FILE_NAME=package)
file(ARCHIVE_EXTRACT INPUT ${work_directory}/package.tar.gz DESTINATION ${work_directory})
file(RENAME ${work_directory}/package "${work_directory}/moved here")
build_and_run_consumer(${work_directory}/build -DMETHOD=find_package "-DCMAKE_PREFIX_PATH=${work_directory}/moved here")
run_step(${CMAKE_COMMAND} -E env PATH=/nowhere "${work_directory}/moved here/bin/gridfit" explain ${BUILD}/tests/scenarios_static --kernel advance)
expect_output("regroup")
file(REMOVE_RECURSE ${work_directory})
