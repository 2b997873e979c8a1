# Each directory of src/ is a layer that declares the layers it may include. The build checks every #include.

# gridfit_declare_layer(DIRECTORY [DEPENDENCY...]). A dependency's own dependencies are allowed too.
function(gridfit_declare_layer directory)
  set(allowed ${directory})
  foreach(dependency ${ARGN})
    get_property(inherited GLOBAL PROPERTY gridfit_layer_${dependency})
    if(NOT inherited)
      message(FATAL_ERROR "The layer ${directory} depends on ${dependency}, which is not declared before it")
    endif()
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(GLOBAL PROPERTY gridfit_layer_${directory} ${allowed})
  set_property(GLOBAL APPEND_STRING PROPERTY gridfit_layers "set(allowed_${directory} ${allowed})\n")
endfunction()

# Adds the target gridfit_check_layers, after the last declaration.
function(gridfit_add_layer_check)
  get_property(layers GLOBAL PROPERTY gridfit_layers)
  file(CONFIGURE OUTPUT layers.cmake CONTENT "${layers}")
  add_custom_target(gridfit_check_layers
    COMMAND ${CMAKE_COMMAND} -DLAYERS=${CMAKE_CURRENT_BINARY_DIR}/layers.cmake -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_layers.cmake VERBATIM)
endfunction()
