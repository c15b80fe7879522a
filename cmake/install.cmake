# What `cmake --install` puts where. boardtap finds it all from bin/, so the prefix can be moved.

set(shared share/boardtap)
install(TARGETS boardtap DESTINATION bin)
# These are for other CPUs, and stripped already.
install(DIRECTORY ${CMAKE_BINARY_DIR}/agents DESTINATION lib/boardtap USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${BOARDTAP_ROOT}/library ${BOARDTAP_ROOT}/examples ${BOARDTAP_ROOT}/boards
        DESTINATION ${shared})
install(FILES ${BOARDTAP_ROOT}/README.md DESTINATION share/doc/boardtap)
install(DIRECTORY ${BOARDTAP_ROOT}/docs DESTINATION share/doc/boardtap)
install(FILES ${BOARDTAP_ROOT}/packaging/boardtap.1 DESTINATION share/man/man1)
install(FILES ${BOARDTAP_ROOT}/packaging/completion.bash
        DESTINATION share/bash-completion/completions RENAME boardtap)

# Not in bin/, where it would take the place of SystemTap's own.
install(CODE [[
  set(folder "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/boardtap/bin")
  file(MAKE_DIRECTORY "${folder}")
  file(CREATE_LINK ../../../bin/boardtap "${folder}/stap" SYMBOLIC)
  list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${CMAKE_INSTALL_PREFIX}/lib/boardtap/bin/stap")
]])
