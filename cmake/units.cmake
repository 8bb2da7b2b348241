# Most of a file's compile time goes on the standard headers, so a target's C++ files in one folder
# compile as one unit. Names that are private to a file must therefore be unique in its folder.
# A file keeps to itself if it has flags of its own, and may name another UNITY_GROUP.

function(dtpack_group_by_folder target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE)
    get_source_file_property(group ${source} TARGET_DIRECTORY ${target} UNITY_GROUP)
    if(NOT group)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME group)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES
        UNITY_GROUP ${group})
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Groups the sources of every target in `directory` and beneath it, but not those of dependencies.
function(dtpack_compile_in_units directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^nanobind")
  foreach(target IN LISTS targets)
    dtpack_group_by_folder(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  list(REMOVE_ITEM children "${highway_SOURCE_DIR}")
  foreach(child IN LISTS children)
    dtpack_compile_in_units(${child})
  endforeach()
endfunction()
