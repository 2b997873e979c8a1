# Fetches the last commit, and then adds that copy as a subdirectory, so that gridfit is compiled only once.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)
set(work_directory ${BUILD}/tests/from_source)
file(REMOVE_RECURSE ${work_directory})

run_step(git -C ${SOURCE} log -1 --format=format:%H)
build_and_run_consumer(${work_directory} -DMETHOD=FetchContent -DLOCATION=file://${SOURCE} -DCOMMIT=${output} -DCMAKE_BUILD_TYPE=None
        -DCMAKE_PREFIX_PATH=${SOURCE}/.deps/usr)
file(REMOVE ${work_directory}/consumer)
build_and_run_consumer(${work_directory} -DMETHOD=add_subdirectory -DLOCATION=${work_directory}/_deps/gridfit-src)
file(REMOVE_RECURSE ${work_directory})
