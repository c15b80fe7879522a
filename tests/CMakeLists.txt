# The target "tests" builds all that ctest runs.
add_custom_target(tests)

# As a flag, this path would keep checkouts from sharing any test's compiled form.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/source_root.h
     CONTENT "#pragma once\n#define BOARDTAP_ROOT \"@BOARDTAP_ROOT@\"\n" @ONLY)
include_directories(${generated})

function(add_test_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  use_prelude(${name} tests)
  add_dependencies(tests ${name})
endfunction()

# Each folder of tests/unit is one program, named for the layer that it tests.
foreach(layer base linux wire client agent lang arch symbols probes compile link recording report session cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${layer}/*.cc)
  if(sources)
    add_test_program(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE ${layer} GTest::gmock_main)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()
target_link_libraries(arch_test PRIVATE arch_host)
# The back ends are checked by running what they emit.
target_link_libraries(compile_test PRIVATE agent)
# The host's unwind tables and the agent's reading of code check each other.
target_link_libraries(symbols_test PRIVATE agent)

add_test(NAME reference COMMAND ${BOARDTAP_ROOT}/scripts/library-reference.sh --check)

# A fuzz target is NAME_fuzz under libFuzzer. Otherwise NAME_replay runs it on its seeds.
function(add_fuzz_target name)
  if(BOARDTAP_FUZZ)
    add_executable(${name}_fuzz EXCLUDE_FROM_ALL fuzz/${name}.cc)
    target_link_libraries(${name}_fuzz PRIVATE ${ARGN} -fsanitize=fuzzer)
  else()
    add_test_program(${name}_replay fuzz/${name}.cc fuzz/replay.cc)
    target_link_libraries(${name}_replay PRIVATE ${ARGN})
    add_test(NAME ${name}_seeds
             COMMAND ${name}_replay ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds/${name})
  endif()
endfunction()
add_fuzz_target(front_end compile)
add_fuzz_target(event_format report)
add_fuzz_target(protocol wire)
add_fuzz_target(recording recording)

# tests/programs/NAME.c or .cc becomes programs/BOARD/NAME, for the tests to trace.
function(add_programs board triplet)
  file(GLOB sources CONFIGURE_DEPENDS programs/*.c programs/*.cc)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs/${board})
  set(programs)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    set(compiler ${triplet}gcc)
    if(source MATCHES "\\.cc$")
      set(compiler ${triplet}g++)
    endif()
    add_custom_command(OUTPUT programs/${board}/${name}
                       COMMAND ${compiler} -O2 -g -pthread ${source} -o programs/${board}/${name}
                       DEPENDS ${source} VERBATIM)
    list(APPEND programs programs/${board}/${name})
  endforeach()
  add_custom_target(programs-${board} DEPENDS ${programs})
  add_dependencies(support programs-${board})
endfunction()

# The rest run the real command.
file(GLOB sources CONFIGURE_DEPENDS support/*.cc)
add_library(support STATIC EXCLUDE_FROM_ALL ${sources})
target_compile_options(support PRIVATE -O0)
use_prelude(support tests)
target_include_directories(support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(support PUBLIC link recording GTest::gmock_main)
set_source_files_properties(support/paths.cc PROPERTIES COMPILE_DEFINITIONS
                            "SOURCE_FOLDER=\"${BOARDTAP_ROOT}\";BUILD_FOLDER=\"${CMAKE_BINARY_DIR}\"")
add_programs(local "")
add_programs(armv7 arm-linux-gnueabihf-)
add_programs(armv6 arm-linux-gnueabi-)
add_programs(arm64 aarch64-linux-gnu-)
add_subdirectory(programs/user)
add_subdirectory(programs/restless)

# tests/programs/arm32 becomes programs/arm32/NAME, in each of the ways that 32-bit code is built.
function(add_arm32_program name flags)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/programs/arm32/)
  add_custom_command(OUTPUT programs/arm32/${name}
                     COMMAND arm-linux-gnueabihf-g++ -O2 -g -pthread ${flags} ${ARGN}
                             -o programs/arm32/${name}
                     DEPENDS ${ARGN} VERBATIM)
  target_sources(programs-arm32 PRIVATE programs/arm32/${name})
endfunction()
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/programs/arm32)
add_custom_target(programs-arm32)
add_dependencies(support programs-arm32)
# The boards have no C++ library.
add_arm32_program(harmless "-static-libstdc++" harmless.cc moved.S)
add_arm32_program(harmless-arm "-marm;-static;-DSTATIC" harmless.cc moved.S)
add_arm32_program(libplugin.so "-shared;-fPIC;-xc" plugin.c)

add_test_program(bad_line tools/bad_line.cc)
target_link_libraries(bad_line PRIVATE base)

foreach(kind command board matrix)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.cc)
  add_test_program(${kind}_test ${sources})
  target_link_libraries(${kind}_test PRIVATE support)
  add_dependencies(${kind}_test boardtap bad_line)
endforeach()
target_link_libraries(board_test PRIVATE recording)
add_dependencies(command_test standalone-host)
add_dependencies(board_test standalone-armv5 standalone-armv7 standalone-arm64 standalone-host)
add_dependencies(matrix_test standalone-armv7 standalone-arm64)
add_test(NAME command COMMAND command_test --gtest_brief=1)

# Each board is booted once, apart from any that the user has left running. A test belongs to the
# board that its name ends with, and to armv7 if that is none.
set(boards armv7 arm64 vendor parallel)
set(filter_armv7 -*/*arm64:*/*vendor:*/*armv6)
set(filter_arm64 */*arm64)
set(filter_vendor */*vendor)
# The CPUs of arm64 take turns, which hides races, so these run again where they do not.
set(filter_parallel Placed.NoUpdate*/arm64:Placed.ATimer*/arm64:Placed.*Atomic*/arm64)
string(APPEND filter_parallel :*/kernel_exact_count_arm64:*/kernel_report_and_clear_arm64)
foreach(board ${boards})
  string(REPLACE parallel arm64,parallel spec ${board})
  add_test(NAME ${board}_start COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/fresh-board
                                       $<TARGET_FILE:boardtap> ${spec})
  add_test(NAME ${board} COMMAND board_test --gtest_brief=1 --gtest_filter=${filter_${board}})
  add_test(NAME ${board}_stop COMMAND boardtap board stop ${spec})
  set_tests_properties(${board}_start PROPERTIES FIXTURES_SETUP boards)
  set_tests_properties(${board} PROPERTIES FIXTURES_REQUIRED boards)
  set_tests_properties(${board}_stop PROPERTIES FIXTURES_CLEANUP boards)
  set_tests_properties(${board}_start ${board} ${board}_stop PROPERTIES TIMEOUT 2400
                       ENVIRONMENT BOARDTAP_STATE=${CMAKE_CURRENT_BINARY_DIR}/running)
endforeach()
set_tests_properties(parallel_start parallel parallel_stop PROPERTIES
                     ENVIRONMENT BOARDTAP_STATE=${CMAKE_CURRENT_BINARY_DIR}/running-parallel)
set_tests_properties(parallel_start PROPERTIES DEPENDS arm64_start)
# Its tests start and stop this board themselves. ctest starts first the tests that wait for others,
# and this is long.
add_test(NAME armv6 COMMAND board_test --gtest_brief=1 --gtest_filter=*/*armv6)
set_tests_properties(armv6 PROPERTIES TIMEOUT 2400 FIXTURES_REQUIRED boards
                     ENVIRONMENT BOARDTAP_STATE=${CMAKE_CURRENT_BINARY_DIR}/running)

# Other kernels get a short pass over every subcommand.
foreach(board armv7-5.10 armv7-rt arm64-16k)
  add_test(NAME ${board}_start COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/support/fresh-board
                                       $<TARGET_FILE:boardtap> ${board})
  add_test(NAME ${board} COMMAND matrix_test --gtest_brief=1)
  add_test(NAME ${board}_stop COMMAND boardtap board stop ${board})
  set_tests_properties(${board}_start PROPERTIES FIXTURES_SETUP ${board})
  set_tests_properties(${board} PROPERTIES FIXTURES_REQUIRED ${board})
  set_tests_properties(${board}_stop PROPERTIES FIXTURES_CLEANUP ${board})
  set(environment BOARDTAP_STATE=${CMAKE_CURRENT_BINARY_DIR}/running BOARDTAP_BOARD=${board}
                  BOARDTAP_VMLINUX=)
  set_tests_properties(${board}_start ${board} ${board}_stop PROPERTIES TIMEOUT 2400
                       ENVIRONMENT "${environment}")
endforeach()

# The longest go first, so that the short ones fill the time that is left.
set_tests_properties(armv7 arm64 armv6 PROPERTIES COST 1000)
