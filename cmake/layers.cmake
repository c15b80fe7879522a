# add_layer(), which makes one folder of src/ a library.

# The sources of src/arch that only the host links, as the layer arch_host.
set(BOARDTAP_HOST_ONLY "(^|/src/)arch/(.*/)?(host|stub)/")

# FOLDER is the layer's name unless given. ONLY and EXCEPT select among its sources by regex.
function(add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "FOLDER;ONLY;EXCEPT" "USES;LIBRARIES")
  if(NOT layer_FOLDER)
    set(layer_FOLDER ${name})
  endif()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${BOARDTAP_ROOT}/src/${layer_FOLDER}/*.cc)
  if(layer_ONLY)
    list(FILTER sources INCLUDE REGEX ${layer_ONLY})
  endif()
  if(layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${layer_EXCEPT})
  endif()
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
  use_prelude(${name} layers)
  # An include path that holds this folder alone makes an include of a higher layer fail.
  set(view ${CMAKE_BINARY_DIR}/layers/${layer_FOLDER})
  cmake_path(GET layer_FOLDER PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${BOARDTAP_ROOT}/src/${layer_FOLDER} ${view}/${layer_FOLDER} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${view})
  target_link_libraries(${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()

# Makes src/agent/FOLDER the layer agent_FOLDER, which sees the agent's folders that follow it.
function(add_agent_layer folder)
  list(TRANSFORM ARGN PREPEND agent_)
  cmake_path(GET folder FILENAME name)
  add_layer(agent_${name} FOLDER agent/${folder} USES wire linux ${ARGN})
endfunction()

# Lets a layer include "FILE.inc", which is the text of its FILE as a string literal.
function(embed_text layer file)
  set(path ${BOARDTAP_ROOT}/src/${layer}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/layers/${layer}/${file}.inc
       CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
endfunction()
