enable_language(CXX)

foreach(source c99.c cxx11.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(dialect_${name} ${source})
  set_target_properties(
    dialect_${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 11 CXX_EXTENSIONS OFF)
  target_compile_options(dialect_${name} PRIVATE -Wall -Wextra -Werror -pedantic)
  target_link_libraries(dialect_${name} PRIVATE storagecache::storagecache)
  add_test(NAME dialect_${name} COMMAND dialect_${name})
endforeach()
