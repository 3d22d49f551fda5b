# The library hides the scalar language, so this program is made of the library's own objects. It
# runs once, and tries each instruction set itself.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(test_scalar ${sources} $<TARGET_PROPERTY:xtape,SOURCES>)
xtape_target_defaults(test_scalar)
target_include_directories(test_scalar PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(test_scalar PRIVATE ${xtape_isa_definitions}
                           XTAPE_COMPILER="${CMAKE_CXX_COMPILER}")
target_link_libraries(test_scalar PRIVATE xtape_test_support ${CMAKE_DL_LIBS}
                      $<TARGET_PROPERTY:xtape,LINK_LIBRARIES>)
target_link_options(test_scalar PRIVATE LINKER:--as-needed)
add_test(NAME scalar COMMAND test_scalar)
