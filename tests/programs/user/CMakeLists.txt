# programs/BOARD/probed and its library. `probed-fixed` is static, and in 32-bit code not Thumb.
find_path(SDT_FOLDER sys/sdt.h REQUIRED)
file(COPY ${SDT_FOLDER}/sys/sdt.h ${SDT_FOLDER}/sys/sdt-config.h DESTINATION include/sys)

function(add_probed board triplet)
  set(folder ${CMAKE_BINARY_DIR}/tests/programs/${board})
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  set(flags -O2 -g -Iinclude)
  add_custom_command(OUTPUT ${folder}/libparts.so ${folder}/probed ${folder}/probed-fixed
    COMMAND ${triplet}gcc ${flags} -shared -fPIC ${here}/parts.c -o ${folder}/libparts.so
    COMMAND ${triplet}g++ ${flags} ${here}/probed.cc -static-libstdc++ -static-libgcc -L${folder}
            -lparts -Wl,-rpath,$ORIGIN -o ${folder}/probed
    COMMAND ${triplet}g++ ${flags} ${ARGN} -static -fno-pie ${here}/probed.cc -x c ${here}/parts.c
            -o ${folder}/probed-fixed
    DEPENDS parts.c parts.h probed.cc VERBATIM)
  add_custom_target(probed-${board} DEPENDS ${folder}/probed)
  add_dependencies(programs-${board} probed-${board})
endfunction()
add_probed(armv7 arm-linux-gnueabihf- -marm)
add_probed(arm64 aarch64-linux-gnu-)

set(workload ${CMAKE_CURRENT_SOURCE_DIR}/../workload.c)
set(folder ${CMAKE_BINARY_DIR}/tests/programs/armv7/arm)
file(MAKE_DIRECTORY ${folder})
add_custom_command(OUTPUT ${folder}/workload
  COMMAND arm-linux-gnueabihf-gcc -O2 -g -pthread -marm ${workload} -o ${folder}/workload
  DEPENDS ${workload} VERBATIM)
add_custom_target(workload-arm DEPENDS ${folder}/workload)
add_dependencies(programs-armv7 workload-arm)

# Two builds of `lasting` with no build id, which have their code at one address.
function(add_unmarked board triplet)
  set(folder ${CMAKE_BINARY_DIR}/tests/programs/${board})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/../lasting.c)
  set(compile ${triplet}gcc -O2 -g -pthread -no-pie -Wl,--build-id=none ${source})
  add_custom_command(OUTPUT ${folder}/unmarked ${folder}/unmarked-stripped ${folder}/rebuilt
    COMMAND ${compile} -o ${folder}/unmarked
    COMMAND ${triplet}strip ${folder}/unmarked -o ${folder}/unmarked-stripped
    COMMAND ${compile} -DREBUILT -o ${folder}/rebuilt
    DEPENDS ${source} VERBATIM)
  add_custom_target(unmarked-${board} DEPENDS ${folder}/unmarked)
  add_dependencies(programs-${board} unmarked-${board})
endfunction()
add_unmarked(armv7 arm-linux-gnueabihf-)
add_unmarked(arm64 aarch64-linux-gnu-)
