find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
python_add_library(_native MODULE WITH_SOABI native_module.c native_quantize.c native_session.c
                   native_simulate.c)
target_link_libraries(_native PRIVATE nnkiln_commands Python::NumPy)
install(TARGETS _native DESTINATION nnkiln)

# The build tree holds an importable package, which the tests and the benchmark use.
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY nnkiln)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} nnkiln/*.py)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/nnkiln)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
