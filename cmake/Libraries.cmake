# Defines storagecache::static and storagecache::storagecache.

include(GNUInstallDirs)

set(headers
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
cmake_path(APPEND installed_archive
  "$<INSTALL_PREFIX>" "${CMAKE_INSTALL_LIBDIR}" libstoragecache.a)

add_library(storagecache_static INTERFACE)
add_library(storagecache::static ALIAS storagecache_static)
add_dependencies(storagecache_static storagecache_cargo)
set_target_properties(storagecache_static PROPERTIES EXPORT_NAME static)
target_include_directories(storagecache_static INTERFACE ${headers})
target_link_libraries(storagecache_static INTERFACE
  "$<BUILD_INTERFACE:${archive}>" "$<INSTALL_INTERFACE:${installed_archive}>" ${system_libraries})

# The shared library is the archive, linked here: CMake then owns its SONAME or install name, and
# the library that a plain `cargo build` leaves needs no symbolic link.
set(stub "${PROJECT_BINARY_DIR}/CMakeFiles/stub.c")
file(CONFIGURE OUTPUT "${stub}" CONTENT "#include <storagecache.h>\n")
add_library(storagecache SHARED "${stub}")
add_library(storagecache::storagecache ALIAS storagecache)
add_dependencies(storagecache storagecache_cargo)
set_target_properties(storagecache PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
target_include_directories(storagecache PUBLIC ${headers})
target_link_libraries(storagecache PRIVATE "${archive}" ${system_libraries})

# The linker takes from the archive what the header's functions need.
set(header "${PROJECT_SOURCE_DIR}/include/storagecache.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(STRINGS "${header}" declarations REGEX "^[a-z].*[ *]sc_[a-z0-9_]+\\(")
string(REGEX MATCHALL "sc_[a-z0-9_]+\\(" functions "${declarations}")
string(REPLACE "(" "" functions "${functions}")

if(APPLE)
  list(TRANSFORM functions PREPEND "LINKER:-exported_symbol,_")
  target_link_options(storagecache PRIVATE ${functions} LINKER:-dead_strip)
else()
  list(TRANSFORM functions PREPEND "LINKER:--undefined=")
  target_link_options(storagecache PRIVATE ${functions}
    "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map"
    LINKER:--gc-sections,--as-needed,-z,relro,-z,now,-z,noexecstack
    # Thread-local destructors and the fork handler must outlive a dlclose.
    LINKER:-z,nodelete)
endif()
