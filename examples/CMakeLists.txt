# Each source here is a program, example_NAME, which the tests run with no argument. An example with
# needs of its own has a folder and a CMakeLists.txt.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  xtape_add_program(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE Threads::Threads)
  xtape_test_in_empty_folder(example.${name} example_${name})
endforeach()
# It prints times, which should be those of a program as users build it.
target_compile_options(example_free_kick PRIVATE -O2)

xtape_add_subfolders()
