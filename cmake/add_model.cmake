# nnkiln_add_model(NAME MODEL [OPTIONS ...] [DEPENDS ...]) makes a static library NAME, whose header
# is NAME.h. OPTIONS go to `nnkiln compile`, and DEPENDS names other files that it reads.
#
# The options decide which sources there are, so the model is compiled while configuring, and a change
# to it configures again. Set NNKILN_COMMAND to use another nnkiln, as a cross build must.
function(nnkiln_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "OPTIONS;DEPENDS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nnkiln_add_model: put OPTIONS or DEPENDS before ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT NNKILN_COMMAND)
    get_target_property(NNKILN_COMMAND nnkiln::cli LOCATION)
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}_sources")
  set(command "${NNKILN_COMMAND}" compile "${model}" -o "${folder}" --name "${name}" ${given_OPTIONS})

  set(state "${command}")
  foreach(path IN ITEMS "${model}" "${NNKILN_COMMAND}" ${given_DEPENDS})
    get_filename_component(path "${path}" ABSOLUTE)
    file(SHA256 "${path}" hash)
    string(APPEND state " ${hash}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  endforeach()
  string(SHA256 state "${state}")
  if(NOT state STREQUAL "${NNKILN_STATE_${name}}" OR NOT EXISTS "${folder}/${name}.h")
    unset(NNKILN_STATE_${name} CACHE)
    execute_process(COMMAND ${command} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                    COMMAND_ERROR_IS_FATAL ANY)
    set(NNKILN_STATE_${name} "${state}" CACHE INTERNAL "")
  endif()

  file(GLOB sources "${folder}/*.c")
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${folder}")
  target_compile_features(${name} PRIVATE c_std_11)
  # Kernels that are not optimised are many times slower, so a build of no type still gets -O2.
  target_compile_options(${name} PRIVATE "$<$<CONFIG:>:-O2>")
  target_link_libraries(${name} PUBLIC m)
  if(EXISTS "${folder}/${name}_threads.c")
    find_package(Threads REQUIRED)
    target_link_libraries(${name} PUBLIC Threads::Threads)
  endif()
endfunction()
