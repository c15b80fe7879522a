cmake_minimum_required(VERSION 3.25)
project(boardtap VERSION 0.1.0 LANGUAGES CXX)

include(cmake/settings.cmake)
include(cmake/layers.cmake)
include(cmake/agents.cmake)

find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(bpf REQUIRED IMPORTED_TARGET libbpf)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(traceevent REQUIRED IMPORTED_TARGET libtraceevent)
pkg_check_modules(md REQUIRED IMPORTED_TARGET libmd)

# A layer sees the headers of the layers it names here, and no others.
add_layer(base)
add_layer(wire USES base)
add_layer(agent USES wire)
add_layer(lang USES wire LIBRARIES fmt::fmt)
add_layer(arch USES wire LIBRARIES fmt::fmt)
add_layer(symbols USES arch LIBRARIES PkgConfig::elfutils PkgConfig::bpf PkgConfig::zstd)
add_layer(probes USES symbols lang)
add_layer(compile USES probes)
add_layer(link USES wire LIBRARIES fmt::fmt PkgConfig::md)
add_layer(recording USES wire LIBRARIES fmt::fmt ZLIB::ZLIB PkgConfig::zstd)
add_layer(report USES recording arch lang LIBRARIES PkgConfig::traceevent)
add_layer(session USES link compile recording LIBRARIES ZLIB::ZLIB)
add_layer(cli USES session report LIBRARIES CLI11::CLI11)
embed_text(link deploy.sh)
embed_text(arch system_calls.txt)
embed_text(arch named_constants.txt)
# CLI11 takes long to optimise, and runs once.
set_source_files_properties(src/cli/parser.cc PROPERTIES COMPILE_OPTIONS -O0)

add_executable(boardtap src/cli/main.cc)
target_link_libraries(boardtap PRIVATE cli)
# boardtap looks for these beside itself.
foreach(folder boards examples library)
  file(CREATE_LINK ${BOARDTAP_ROOT}/${folder} ${CMAKE_BINARY_DIR}/${folder} SYMBOLIC)
endforeach()

add_agent(armv5 arm-linux-gnueabi-g++)
add_agent(armv7 arm-linux-gnueabihf-g++)
add_agent(arm64 aarch64-linux-gnu-g++)
add_agent(host ${CMAKE_CXX_COMPILER})
# The agents' own commands are not in compile_commands.json. This puts main.cc there, for lint.
add_executable(agent_main EXCLUDE_FROM_ALL src/agent/main.cc)
target_link_libraries(agent_main PRIVATE agent)

# bench/NAME.cc becomes the program bench_NAME, which may use any layer.
file(GLOB benchmarks CONFIGURE_DEPENDS bench/*.cc)
foreach(source ${benchmarks})
  get_filename_component(name ${source} NAME_WE)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench_${name} PRIVATE cli)
endforeach()

# The demo does not install GoogleTest, and Debian packages GoogleMock apart from it.
find_package(GTest QUIET)
if(TARGET GTest::gmock_main)
  enable_testing()
  add_subdirectory(tests)
endif()
