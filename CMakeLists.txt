cmake_minimum_required(VERSION 3.20)
project(nnkiln LANGUAGES C)

option(NNKILN_COMPILER "Build the compiler, and not only the runtime" ON)
option(NNKILN_CLI "Build the nnkiln command" ON)
option(NNKILN_PYTHON "Build the Python extension" OFF)
option(NNKILN_TESTS "Build the C tests" OFF)
option(NNKILN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The level that users build generated C at, so that the VM's timings carry over to it.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ${UNIX})
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla)
include_directories(src)
if(NNKILN_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(NK_SEPARATE_ALLOCATIONS)
endif()

function(sources_in result)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/\\1/*.c")
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

sources_in(runtime_sources base kernels program vm)
add_library(nnkiln_runtime ${runtime_sources})
target_include_directories(nnkiln_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(nnkiln_runtime PUBLIC m)
if(UNIX)
  find_package(Threads REQUIRED)
  target_link_libraries(nnkiln_runtime PUBLIC Threads::Threads)
endif()

if(NNKILN_TESTS)
  enable_testing()
  add_subdirectory(tests/c)
endif()

if(NOT NNKILN_COMPILER)
  include(cmake/install.cmake)
  return()
endif()

file(GLOB embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
     src/kernels/*.h src/kernels/simd/*.h src/kernels/cores/*.h src/base/element.h src/base/arithmetic.h src/harness/*
     src/base/freestanding.h src/base/hash.* src/kernels/select*.c src/program/* src/device/*
     src/backends/opencl/kernels/*.cl src/backends/opencl/host/*.h src/backends/accel/runtime/*.h
     src/backends/accel/presets/*.json include/nnkiln/runtime.h include/nnkiln/device.h)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/src/ OUTPUT_VARIABLE embedded_paths)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/src "-DFILES=${embedded}"
          -DOUTPUT=embedded_files.c -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${embedded_paths} cmake/embed.cmake
  VERBATIM)

find_package(PkgConfig REQUIRED)
pkg_check_modules(cjson REQUIRED IMPORTED_TARGET libcjson)
sources_in(compiler_sources graph lower import passes quantize backends api)
add_library(nnkiln ${compiler_sources} embedded_files.c)
target_link_libraries(nnkiln PUBLIC nnkiln_runtime $<BUILD_INTERFACE:PkgConfig::cjson>
                      $<INSTALL_INTERFACE:cjson> ${CMAKE_DL_LIBS})

# The Python extension reads calibration data with the command's own code.
if(NNKILN_CLI OR NNKILN_PYTHON)
  pkg_check_modules(file_formats REQUIRED IMPORTED_TARGET libzip libpng libturbojpeg libexif sndfile)
  sources_in(cli_sources cli)
  list(FILTER cli_sources EXCLUDE REGEX "/main.c$")
  add_library(nnkiln_commands STATIC ${cli_sources})
  target_link_libraries(nnkiln_commands PUBLIC nnkiln PkgConfig::file_formats)
endif()

if(NNKILN_CLI)
  add_executable(nnkiln_cli src/cli/main.c)
  set_target_properties(nnkiln_cli PROPERTIES OUTPUT_NAME nnkiln)
  target_link_libraries(nnkiln_cli PRIVATE nnkiln_commands)
endif()

if(NNKILN_PYTHON)
  add_subdirectory(python)
endif()

if(SKBUILD)
  install(TARGETS nnkiln_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  include(cmake/install.cmake)
endif()
