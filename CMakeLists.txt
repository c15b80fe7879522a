cmake_minimum_required(VERSION 3.25)
project(boardtap VERSION 0.1.0 LANGUAGES CXX)

include(cmake/layers.cmake)

find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)

# A layer sees the headers of the layers it names here, and no others.
add_layer(base)
add_layer(wire USES base)
add_layer(agent USES wire)
add_layer(lang USES wire LIBRARIES fmt::fmt)
add_layer(arch USES wire LIBRARIES fmt::fmt)
add_layer(symbols USES arch LIBRARIES PkgConfig::elfutils)
add_layer(probes USES symbols lang)
add_layer(compile USES probes)
add_layer(link USES wire LIBRARIES fmt::fmt)
add_layer(session USES link compile)
add_layer(cli USES session LIBRARIES CLI11::CLI11)

if(EXISTS ${PROJECT_SOURCE_DIR}/src/cli/main.cc)
  add_executable(boardtap src/cli/main.cc)
  target_link_libraries(boardtap PRIVATE cli)
endif()

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
