# Compiler settings.

get_filename_component(BOARDTAP_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
option(BOARDTAP_TESTS "Configure the tests, which need more packages" OFF)
option(BOARDTAP_FUZZ "Build for libFuzzer, with the sanitizers (needs clang)" OFF)
option(BOARDTAP_SANITIZE_AGENTS "Build the agents with the sanitizers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# GCC 12's -Wrestrict is wrong about "text" + std::string, and -Wmaybe-uninitialized about variants.
set(BOARDTAP_WARNINGS -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -Wno-psabi
                      -Wno-restrict -Wno-maybe-uninitialized)
# With precompiled headers, it forgets the pragmas that keep these out of std::string.
set(BOARDTAP_FALSE_WARNINGS -Wno-array-bounds -Wno-stringop-overflow -Wno-stringop-overread)

add_compile_options(-Ulinux) # A namespace has that name.

if(BOARDTAP_FUZZ)
  add_compile_options(-g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(${BOARDTAP_WARNINGS})
endif()
if(NOT CMAKE_BUILD_TYPE)
  # The first build is part of the demo, and the host spends its time in libdw and waiting.
  add_compile_options(-O1)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  string(JOIN " " no_effect ${BOARDTAP_FALSE_WARNINGS})
  # With relative paths, checkouts in different folders share their results.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${BOARDTAP_ROOT} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros
      "CCACHE_IGNOREOPTIONS=${no_effect}" CCACHE_PCH_EXTSUM=1 ${CCACHE})
endif()
