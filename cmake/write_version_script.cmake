# cmake -DNM=... -DVERSION=... -DARCHIVE=... -DOTHERS=... -DOUTPUT=... -P write_version_script.cmake
# Lists what the layer in ARCHIVE exports: its public API, and what the OTHERS need of its insides.
cmake_minimum_required(VERSION 3.25)

function(list_symbols variable)
  execute_process(COMMAND ${NM} --extern-only --no-sort ${ARGN}
    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "[abi:cxx11]" "" text "${text}")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

list_symbols(mangled --defined-only ${ARCHIVE})
list_symbols(readable --defined-only --demangle ${ARCHIVE})
if(OTHERS)
  list_symbols(others ${OTHERS})
endif()

# The public API is what lies directly in namespace dtpack, or in one of its classes.
set(public_function "^dtpack::([A-Z][A-Za-z]*::)?[^:(]+\\(")
set(public_typeinfo "^typeinfo (name )?for dtpack::(Error|Allocator)$")
set(internal_name "dtpack::[a-z0-9_]+::|::(Dimension|State)[^A-Za-z]")
set(variable_or_its_guard "^_Z(GV)?Z?NK?6dtpack")

# Every user of an inline function has its own copy, so weak functions (W) are left out.
set(line "\n[0-9a-f]+ [TRuV] ")
string(REGEX MATCHALL "${line}[^\n]+" symbols "${mangled}")
string(REGEX MATCHALL "${line}[^\n]+" names "${readable}")
list(TRANSFORM symbols REPLACE "${line}" "")
list(TRANSFORM names REPLACE "${line}" "")

foreach(symbol name IN ZIP_LISTS symbols names)
  if(symbol MATCHES "^dtpack_")
    list(APPEND c_api ${symbol})
  elseif(name MATCHES "${public_typeinfo}")
    list(APPEND cxx_api ${symbol})
  elseif(symbol MATCHES "^_ZN" AND name MATCHES "${public_function}" AND
      NOT name MATCHES "${internal_name}")
    list(APPEND cxx_api ${symbol})
  elseif(symbol MATCHES "${variable_or_its_guard}" AND name MATCHES "${internal_name}" AND
      others MATCHES " [uV] ${symbol}\n")
    # An inline variable that several layers define must still exist once.
    list(APPEND private ${symbol})
  endif()
endforeach()

string(REGEX MATCHALL " U _Z[^\n]*6dtpack[^\n]*" wanted "${others}")
list(TRANSFORM wanted REPLACE "^ U " "")
list(REMOVE_DUPLICATES wanted)
foreach(symbol IN LISTS wanted)
  string(FIND "${mangled}" " ${symbol}\n" position)
  if(position GREATER -1 AND NOT symbol IN_LIST cxx_api)
    list(APPEND private ${symbol})
  endif()
endforeach()

# Whatever no node names stays local.
function(write_node name)
  if(ARGN)
    list(REMOVE_DUPLICATES ARGN)
    list(JOIN ARGN ";\n    " lines)
    file(APPEND ${OUTPUT} "${name} {\n  global:\n    ${lines};\n  local: *;\n};\n")
  endif()
endfunction()

string(REGEX MATCH "^[0-9]+\\.[0-9]+" minor_version ${VERSION})
file(REMOVE ${OUTPUT})
write_node(DTPACK_0 ${c_api})
write_node(DTPACK_CXX_${minor_version} ${cxx_api})
write_node(DTPACK_PRIVATE_${VERSION} ${private})
