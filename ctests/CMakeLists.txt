# The C tests that `cargo test` also runs, through tests/c_abi.rs.

find_package(Threads REQUIRED)

add_library(sc_test_support STATIC support/support.c support/blob_table.c)
target_compile_features(sc_test_support PUBLIC c_std_11)
target_compile_options(sc_test_support PUBLIC -Wall -Wextra -Werror)
target_link_libraries(sc_test_support PUBLIC storagecache::storagecache Threads::Threads)

# Holds `main`. Linking it with an opener (conformance/opener.h) makes a test program.
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.c)
add_library(sc_conformance STATIC ${conformance_sources})
target_link_libraries(sc_conformance PUBLIC sc_test_support)

# Makes each C file of a directory a test.
function(sc_add_tests directory prefix library)
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.c)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${prefix}_${name} ${source})
    target_link_libraries(${prefix}_${name} PRIVATE ${library})
    add_test(NAME ${prefix}_${name} COMMAND ${prefix}_${name})
  endforeach()
endfunction()

sc_add_tests(openers conformance sc_conformance)
sc_add_tests(abi abi sc_test_support)
sc_add_tests(store store sc_test_support)

file(GLOB subprojects CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(subproject IN LISTS subprojects)
  get_filename_component(directory ${subproject} DIRECTORY)
  add_subdirectory(${directory})
endforeach()
