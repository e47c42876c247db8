# Reads a field of Cargo.toml's [package], so that each is written once.
function(storagecache_read_manifest field result)
  set(manifest "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../Cargo.toml")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manifest}")
  file(STRINGS "${manifest}" line REGEX "^${field} = " LIMIT_COUNT 1)
  string(REGEX REPLACE "^${field} = \"(.*)\"$" "\\1" value "${line}")
  set(${result} "${value}" PARENT_SCOPE)
endfunction()
