find_package(GTest REQUIRED)

# Each folder of tests/unit is one program, named for the layer that it tests.
add_custom_target(unit_tests)
foreach(layer base wire agent lang arch symbols probes compile link session cli)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${layer}/*.cc)
  if(sources)
    add_executable(${layer}_test EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(${layer}_test PRIVATE ${layer} GTest::gmock_main)
    target_compile_definitions(${layer}_test PRIVATE BOARDTAP_ROOT="${BOARDTAP_ROOT}")
    target_compile_options(${layer}_test PRIVATE -O0)
    add_dependencies(unit_tests ${layer}_test)
    add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  endif()
endforeach()
if(TARGET compile_test)
  # The back ends are checked by running what they emit.
  target_link_libraries(compile_test PRIVATE agent)
endif()
