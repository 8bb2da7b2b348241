# dtpack_add_library(<name> OBJECTS <target>... [BENEATH <name>] [PUBLIC <lib>...] [PRIVATE <lib>...])
#
# Makes one layer twice from the same objects. <name>_shared is what users get, and exports only the
# public API. <name> is an archive for dtpack's own programs and tests, which use internals.
function(dtpack_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" BENEATH "OBJECTS;PUBLIC;PRIVATE")
  list(TRANSFORM arg_OBJECTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  string(REGEX REPLACE "^dtpack_" "" component ${name})

  add_library(${name} STATIC ${arg_OBJECTS})
  target_link_libraries(${name} PUBLIC ${arg_BENEATH} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})

  set(shared ${name}_shared)
  add_library(${shared} SHARED ${arg_OBJECTS})
  list(TRANSFORM arg_BENEATH APPEND _shared)
  # The installed package names what its users need of these itself.
  target_link_libraries(${shared}
    PUBLIC ${arg_BENEATH} "$<BUILD_INTERFACE:${arg_PUBLIC}>"
    PRIVATE "$<BUILD_INTERFACE:${arg_PRIVATE}>")
  set_target_properties(${shared} PROPERTIES
    OUTPUT_NAME ${name}
    EXPORT_NAME ${component}
    VERSION ${PROJECT_VERSION}
    SOVERSION 0  # That of the C ABI. The C++ symbols carry a version of their own.
    LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    INSTALL_RPATH_USE_LINK_PATH ON)
  set_property(TARGET ${shared} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
  target_link_options(${shared} PRIVATE LINKER:--as-needed LINKER:-Bsymbolic-functions
    $<$<NOT:$<BOOL:${DTPACK_IS_SANITIZED}>>:LINKER:--no-undefined>)
  dtpack_limit_exports(${name})
  install(TARGETS ${shared} EXPORT dtpack)

  # Here, dtpack::<component> is the archive; for every other project it is the shared library.
  if(PROJECT_IS_TOP_LEVEL)
    add_library(dtpack::${component} ALIAS ${name})
  else()
    add_library(dtpack::${component} ALIAS ${shared})
  endif()
endfunction()

# Gives <name>_shared a version script, which is worked out from the symbols of all the layers.
function(dtpack_limit_exports name)
  set(others dtpack dtpack_comm)
  if(DTPACK_HAS_MPI)
    list(APPEND others dtpack_mpi)
  endif()
  if(DTPACK_HAS_NCCL)
    list(APPEND others dtpack_nccl)
  endif()
  list(REMOVE_ITEM others ${name})
  list(TRANSFORM others REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE other_files)

  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.$<CONFIG>.map)
  set(generator ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/write_version_script.cmake)
  add_custom_command(OUTPUT ${script}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${script}
      -DARCHIVE=$<TARGET_FILE:${name}> "-DOTHERS=${other_files}" -P ${generator}
    DEPENDS ${name} ${others} ${generator}
    VERBATIM)
  target_sources(${name}_shared PRIVATE ${script})
  target_link_options(${name}_shared PRIVATE LINKER:--version-script=${script})
  set_target_properties(${name}_shared PROPERTIES LINK_DEPENDS ${script})
endfunction()
