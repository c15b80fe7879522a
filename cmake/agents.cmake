# add_agent(), which builds agents/agent-NAME with another compiler.
#
# These are plain commands and not a nested build, so one ninja schedules everything, and a cross
# compiler need be installed only if its agent is asked for.

function(add_agent name compiler)
  # The agent reads memory that it shares with the kernel, which ignores C's aliasing rules.
  set(flags -std=gnu++20 -Os -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-pie
            -fno-asynchronous-unwind-tables -ffunction-sections -fdata-sections
            -fno-strict-aliasing -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 ${BOARDTAP_WARNINGS})
  set(sources)
  foreach(layer base wire agent)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${BOARDTAP_ROOT}/src
         ${BOARDTAP_ROOT}/src/${layer}/*.cc)
    list(APPEND sources ${found})
    list(APPEND flags -I${CMAKE_BINARY_DIR}/layers/${layer})
  endforeach()

  # Every record passes through these, so their speed matters more than their size.
  set(hot "/(frames|perf_buffers|printf|record_queue|replay)\\.cc$")

  set(objects)
  foreach(source ${sources})
    set(object agent-objects/${name}/${source}.o)
    get_filename_component(folder ${CMAKE_BINARY_DIR}/${object} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    set(speed)
    if(source MATCHES ${hot})
      set(speed -O2 -fno-tree-loop-distribute-patterns) # Short copies stay loops.
    endif()
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compiler} ${flags} ${speed} -MD -MF ${object}.d
              -c ${BOARDTAP_ROOT}/src/${source} -o ${object}
      DEPENDS ${BOARDTAP_ROOT}/src/${source}
      DEPFILE ${object}.d
      COMMENT "Building ${source} for agent-${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/agents)
  add_custom_command(
    OUTPUT agents/agent-${name}
    COMMAND ${compiler} -static -no-pie -s -Wl,--gc-sections ${objects} -latomic
            -o agents/agent-${name}
    DEPENDS ${objects}
    COMMENT "Linking agent-${name}"
    VERBATIM)
  # CMake would take a relative path that ends in the target's name for the target itself.
  add_custom_target(agent-${name} ALL DEPENDS ${CMAKE_BINARY_DIR}/agents/agent-${name})
endfunction()
