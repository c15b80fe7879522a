# Compiler settings, and add_layer(), which makes one folder of src/ a library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
get_filename_component(BOARDTAP_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${BOARDTAP_ROOT}/src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  if(NOT sources)
    file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
    set(sources ${CMAKE_BINARY_DIR}/empty.cc)
  endif()
  add_library(${name} STATIC ${sources})
  # An include path that holds this folder alone makes an include of a higher layer fail.
  set(view ${CMAKE_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${BOARDTAP_ROOT}/src/${name} ${view}/${name} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${view})
  target_link_libraries(${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()
