# add_prelude() and use_prelude(). A prelude is the standard headers that most files include,
# precompiled, which saves a third of the build.
#
# CMake's own would be in compile_commands.json, where clang-tidy cannot read it. So lint sees each
# file without one, and finds a missing #include.

set(BOARDTAP_AGENT_HEADERS algorithm array cstdint cstring map memory optional span string
                           string_view tuple utility variant vector)
set(BOARDTAP_HOST_HEADERS ${BOARDTAP_AGENT_HEADERS} filesystem functional set unordered_map)

# Makes the target prelude-NAME, and sets prelude_NAME to the flags that use it. GCC reads the
# headers as usual for a file whose other flags do not suit.
function(add_prelude name)
  cmake_parse_arguments(PARSE_ARGV 1 prelude "" "" "COMPILER;HEADERS")
  set(header preludes/${name}.h)
  list(TRANSFORM prelude_HEADERS REPLACE ".+" "#include <\\0>\n")
  string(JOIN "" text ${prelude_HEADERS})
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/${header} CONTENT "${text}")
  # ccache reads this in place of the result, which is large and never twice the same.
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/${header}.gch.sum CONTENT "${text}")
  add_custom_command(
    OUTPUT ${CMAKE_BINARY_DIR}/${header}.gch
    COMMAND ${prelude_COMPILER} -x c++-header -MD -MF ${header}.d ${header} -o ${header}.gch
    DEPENDS ${CMAKE_BINARY_DIR}/${header}
    DEPFILE ${CMAKE_BINARY_DIR}/${header}.d
    WORKING_DIRECTORY ${CMAKE_BINARY_DIR}
    COMMENT "Precompiling ${header}"
    VERBATIM)
  add_custom_target(prelude-${name} DEPENDS ${CMAKE_BINARY_DIR}/${header}.gch)
  set(prelude_${name} -include ${header} -fpch-preprocess ${BOARDTAP_FALSE_WARNINGS} PARENT_SCOPE)
endfunction()

function(use_prelude target name)
  if(BOARDTAP_FUZZ)
    return()
  endif()
  add_dependencies(${target} prelude-${name})
  string(JOIN " " flags ${prelude_${name}})
  set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER
               ${BOARDTAP_ROOT}/scripts/append-flags "${flags}" ${CMAKE_CXX_COMPILER_LAUNCHER})
endfunction()

add_prelude(layers COMPILER ${CMAKE_CXX_COMPILER} -std=gnu++20 -Ulinux -O1 HEADERS ${BOARDTAP_HOST_HEADERS})
add_prelude(tests COMPILER ${CMAKE_CXX_COMPILER} -std=gnu++20 -Ulinux -DGTEST_HAS_PTHREAD=1
            HEADERS ${BOARDTAP_HOST_HEADERS} gmock/gmock.h gtest/gtest.h)
