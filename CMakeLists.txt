cmake_minimum_required(VERSION 3.22...3.31)

include(cmake/Manifest.cmake)
storagecache_read_manifest(version version)
storagecache_read_manifest(description description)
project(storagecache VERSION "${version}" DESCRIPTION "${description}" LANGUAGES C)

option(STORAGECACHE_REDIS "Build the built-in Redis client" ON)
option(STORAGECACHE_CLI "Build and install scctl" ${PROJECT_IS_TOP_LEVEL})
set(STORAGECACHE_CARGO_PROFILE release CACHE STRING "The cargo profile: release or dev")
set(STORAGECACHE_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

# Before 1.0, each minor version may change the ABI.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi_version 0.${PROJECT_VERSION_MINOR})
  set(abi_compatibility SameMinorVersion)
else()
  set(abi_version ${PROJECT_VERSION_MAJOR})
  set(abi_compatibility SameMajorVersion)
endif()

include(cmake/Cargo.cmake)
include(cmake/Libraries.cmake)
include(cmake/Install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
  option(BUILD_TESTING "Build the C and C++ tests" ON)
  if(BUILD_TESTING)
    enable_language(CXX)
    enable_testing()
    add_subdirectory(ctests)
  endif()
endif()
