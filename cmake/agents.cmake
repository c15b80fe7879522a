# add_agent(), which builds agents/agent-NAME and agents/relay-NAME with another compiler.
#
# These are plain commands and not a nested build, so one ninja schedules everything, and a cross
# compiler need be installed only if its agent is asked for.

# A static link takes in 150 KB that the agent cannot reach, since it has no exceptions and stays in
# the "C" locale. Each name here is a way into that code, and leads to abort() instead.
set(BOARDTAP_UNREACHED
    _ZN9__gnu_cxx27__verbose_terminate_handlerEv # The demangler.
    __libc_dlopen_mode __libc_dlsym __libc_dlclose
    __printf_fp __printf_fphex # So printf has no floating point.
    # Wide characters.
    __vfwprintf_internal __btowc __mbrtowc __wcrtomb __wcsrtombs __mbsrtowcs __mbsrtowcs_l
    __wcsmbs_gconv_fcts_c __wcsmbs_load_conv __wcsmbs_clone_conv __wcsmbs_named_conv
    __gconv_release_step __gconv_lock _nl_cleanup_ctype)
list(TRANSFORM BOARDTAP_UNREACHED REPLACE ".+" "-Wl,--wrap=\\0,--defsym=__wrap_\\0=abort"
     OUTPUT_VARIABLE BOARDTAP_LEAN_LINK)
list(APPEND BOARDTAP_LEAN_LINK
     -Wl,--wrap=__dcgettext,--defsym=__wrap___dcgettext=boardtap_untranslated)

function(add_agent name compiler)
  # The agent reads memory that it shares with the kernel, which ignores C's aliasing rules.
  set(flags -std=gnu++20 -Ulinux -Os -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-pie
            -fno-asynchronous-unwind-tables -ffunction-sections -fdata-sections
            -fno-strict-aliasing -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 ${BOARDTAP_WARNINGS})
  set(link -static -no-pie -Wl,--gc-sections ${BOARDTAP_LEAN_LINK})
  set(strip -s)
  set(sanitizers)
  if(BOARDTAP_SANITIZE_AGENTS)
    # These need the board's C library.
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -O1 -funwind-tables -w)
    set(link -no-pie ${sanitizers} -static-libasan -static-libubsan -static-libstdc++
             -Wl,-Bstatic,-latomic,-Bdynamic,--as-needed)
    set(strip)
  endif()
  add_prelude(${name} COMPILER ${compiler} ${flags} ${sanitizers} HEADERS ${BOARDTAP_AGENT_HEADERS})
  set(sources)
  foreach(layer base arch linux wire agent)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${BOARDTAP_ROOT}/src
         ${BOARDTAP_ROOT}/src/${layer}/*.cc)
    list(APPEND sources ${found})
    list(APPEND flags -I${CMAKE_BINARY_DIR}/layers/${layer})
  endforeach()
  list(FILTER sources EXCLUDE REGEX ${BOARDTAP_HOST_ONLY})

  file(GLOB found CONFIGURE_DEPENDS RELATIVE ${BOARDTAP_ROOT}/src
       ${BOARDTAP_ROOT}/src/client/*.cc ${BOARDTAP_ROOT}/src/standalone/*.cc)
  list(APPEND sources ${found})

  # Every record or sample passes through these, so their speed matters more than their size.
  set(hot frames perf_buffers printf record_queue replay
          codec perf_ring sampler/batch sampler/sampler unwinder)
  list(JOIN hot | hot)
  set(hot "/(${hot})\\.cc$")

  set(objects)
  foreach(source ${sources})
    set(object agent-objects/${name}/${source}.o)
    get_filename_component(folder ${CMAKE_BINARY_DIR}/${object} DIRECTORY)
    file(MAKE_DIRECTORY ${folder})
    set(own_flags)
    if(source MATCHES ${hot} AND NOT BOARDTAP_SANITIZE_AGENTS) # GCC 12 crashes with both.
      set(own_flags -O2 -fno-tree-loop-distribute-patterns) # Short copies stay loops.
    endif()
    if(source STREQUAL agent/core/crash.cc)
      set(own_flags -DBOARDTAP_AGENT_NAME="${name}")
    endif()
    if(source MATCHES "^(client|standalone)/")
      set(own_flags -I${CMAKE_BINARY_DIR}/layers/client -I${CMAKE_BINARY_DIR}/layers/standalone)
    endif()
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${compiler} ${flags} ${sanitizers} ${prelude_${name}}
              ${own_flags} -MD -MF ${object}.d -c ${BOARDTAP_ROOT}/src/${source} -o ${object}
      DEPENDS ${BOARDTAP_ROOT}/src/${source} prelude-${name}
      DEPFILE ${object}.d
      COMMENT "Building ${source} for agent-${name}"
      VERBATIM)
    list(APPEND objects ${object})
  endforeach()

  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/agents)
  # standalone-NAME is the program of a standalone file: the agent, with src/standalone for its host.
  set(agent_objects ${objects})
  list(FILTER agent_objects EXCLUDE REGEX "^agent-objects/${name}/(client|standalone)/")
  set(standalone_objects ${objects})
  list(FILTER standalone_objects EXCLUDE REGEX "/agent/main\\.cc\\.o$")
  foreach(program agent standalone)
    add_custom_command(
      OUTPUT agents/${program}-${name}
      COMMAND ${compiler} ${link} ${strip} ${${program}_objects} -latomic
              -o agents/${program}-${name}
      DEPENDS ${${program}_objects}
      COMMENT "Linking ${program}-${name}"
      VERBATIM)
  endforeach()
  # The host names the place of a crash from this list. Stripping moves nothing.
  set(unstripped agent-objects/${name}/unstripped)
  add_custom_command(
    OUTPUT agents/agent-${name}.symbols
    COMMAND ${compiler} ${link} ${agent_objects} -latomic -o ${unstripped}
    COMMAND sh -c "`$0 -print-prog-name=nm` -nC --defined-only $1 >$2" ${compiler} ${unstripped}
            agents/agent-${name}.symbols
    DEPENDS ${agent_objects}
    COMMENT "Listing the symbols of agent-${name}"
    VERBATIM)
  # The relay links no library at all, and must run on a CPU with no floating point.
  add_custom_command(
    OUTPUT agents/relay-${name}
    COMMAND ${compiler} ${flags} -I${BOARDTAP_ROOT}/src -ffreestanding -mgeneral-regs-only
            -fno-stack-protector -fno-tree-loop-distribute-patterns -fno-unwind-tables -fno-ident
            -nostdlib -static -no-pie -s -Wl,--gc-sections,--build-id=none,-z,noseparate-code
            -Wl,-z,norelro ${BOARDTAP_ROOT}/src/relay/main.cc -o agents/relay-${name}
    DEPENDS ${BOARDTAP_ROOT}/src/relay/main.cc ${BOARDTAP_ROOT}/src/arch/freestanding.h
            ${BOARDTAP_ROOT}/src/wire/protocol/packets.h
    COMMENT "Building relay-${name}"
    VERBATIM)
  # CMake would take a relative path that ends in the target's name for the target itself.
  add_custom_target(agent-${name} ALL DEPENDS ${CMAKE_BINARY_DIR}/agents/agent-${name}
                                              ${CMAKE_BINARY_DIR}/agents/agent-${name}.symbols
                                              ${CMAKE_BINARY_DIR}/agents/relay-${name})
  add_custom_target(standalone-${name} ALL DEPENDS ${CMAKE_BINARY_DIR}/agents/standalone-${name})
  add_dependencies(standalone-${name} agent-${name})
endfunction()
