# programs/BOARD/restless, its static form, its library, and the driver of the stress test.
function(add_restless board triplet)
  set(folder ${CMAKE_BINARY_DIR}/tests/programs/${board})
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  set(flags -O2 -g -pthread)
  add_custom_command(
    OUTPUT ${folder}/libhop.so ${folder}/restless ${folder}/restless-fixed ${folder}/torment
    COMMAND ${triplet}gcc ${flags} -shared -fPIC ${here}/hop.c -o ${folder}/libhop.so
            -Wl,--section-start=far=0x48000
    COMMAND ${triplet}g++ ${flags} ${here}/restless.cc -static-libstdc++ -o ${folder}/restless
    COMMAND ${triplet}g++ ${flags} ${ARGN} -DSTATIC -static ${here}/restless.cc
            -o ${folder}/restless-fixed
    COMMAND ${triplet}gcc ${flags} ${here}/torment.c -o ${folder}/torment
    DEPENDS hop.c restless.cc torment.c VERBATIM)
  add_custom_target(restless-${board} DEPENDS ${folder}/restless)
  add_dependencies(programs-${board} restless-${board})
endfunction()
add_restless(armv7 arm-linux-gnueabihf- -marm)
add_restless(arm64 aarch64-linux-gnu- -mbranch-protection=standard)
