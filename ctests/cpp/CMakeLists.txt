# The C++ tests that `cargo test` also runs, through tests/cpp.rs.

foreach(name entries callbacks)
  add_executable(cpp_${name} ${name}.cpp)
  target_compile_features(cpp_${name} PRIVATE cxx_std_17)
  target_compile_options(cpp_${name} PRIVATE -Wall -Wextra -Werror)
  target_link_libraries(cpp_${name} PRIVATE storagecache::storagecache Threads::Threads)
  add_test(NAME cpp_${name} COMMAND cpp_${name})
endforeach()
