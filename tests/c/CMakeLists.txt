# Programs that the Python tests drive. run_module needs only the runtime, so it cross-builds.
add_executable(run_module run_module.c tensors.c)
target_link_libraries(run_module PRIVATE nnkiln_runtime)
if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_executable(share_work share_work.c tensors.c)
target_link_libraries(share_work PRIVATE nnkiln)

find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
foreach(name test_dim test_api)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE nnkiln PkgConfig::cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
target_compile_definitions(test_api PRIVATE DIGITS="${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx")
