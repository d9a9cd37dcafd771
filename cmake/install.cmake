# The libraries and headers, with what CMake, pkg-config, man and bash need to find and use them.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/nnkiln)
file(STRINGS include/nnkiln/runtime.h version REGEX "define NNKILN_VERSION ")
string(REGEX MATCH "[0-9][0-9.]*[0-9]" version "${version}")

# Relative to the file, so that the tree can be installed anywhere and moved.
function(install_pc name description requires libraries)
  foreach(folder LIBDIR INCLUDEDIR)
    file(RELATIVE_PATH ${folder} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${folder}})
  endforeach()
  file(GENERATE OUTPUT ${name}.pc CONTENT "Name: ${name}
Description: ${description}
Version: ${version}
Requires: ${requires}
Cflags: -I\${pcfiledir}/${INCLUDEDIR}
Libs: -L\${pcfiledir}/${LIBDIR} ${libraries}
")
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

set_target_properties(nnkiln_runtime PROPERTIES EXPORT_NAME runtime)
install(TARGETS nnkiln_runtime EXPORT nnkiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/nnkiln/runtime.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/nnkiln)
install_pc(nnkiln-runtime "Runs nnkiln modules" "" "-lnnkiln_runtime -lm -pthread")

if(TARGET nnkiln)
  install(TARGETS nnkiln EXPORT nnkiln)
  install(DIRECTORY include/nnkiln TYPE INCLUDE)
  install_pc(nnkiln "Compiles neural networks" "nnkiln-runtime libcjson" "-lnnkiln -ldl")
endif()

if(TARGET nnkiln_cli)
  set_target_properties(nnkiln_cli PROPERTIES EXPORT_NAME cli)
  install(TARGETS nnkiln_cli EXPORT nnkiln)
  install(FILES scripts/completion.bash RENAME nnkiln
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(TARGET nnkiln_cli POST_BUILD VERBATIM
      COMMAND ${CMAKE_COMMAND} -DCOMMAND=$<TARGET_FILE:nnkiln_cli> -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake)
    install(FILES ${PROJECT_BINARY_DIR}/nnkiln.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endif()

configure_package_config_file(cmake/nnkiln-config.cmake.in nnkiln-config.cmake INSTALL_DESTINATION ${package})
write_basic_package_version_file(nnkiln-config-version.cmake VERSION ${version}
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(EXPORT nnkiln NAMESPACE nnkiln:: FILE nnkiln-targets.cmake DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/nnkiln-config.cmake ${PROJECT_BINARY_DIR}/nnkiln-config-version.cmake
              cmake/add_model.cmake DESTINATION ${package})
