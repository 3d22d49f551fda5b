# Parsing the standard headers takes about half the time of a typical source. A compiler cache does
# better still, and is defeated by precompiled headers.
set(xtape_common_headers <algorithm> <array> <atomic> <cmath> <complex> <functional> <map> <memory>
    <mutex> <optional> <string> <variant> <vector>)
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
endif()

# Intel's Skylake family decodes a jump afresh each time if it touches a 32-byte boundary.
include(CheckCXXCompilerFlag)
set(xtape_aligned_jumps -Wa,-mbranches-within-32B-boundaries)
check_cxx_compiler_flag(${xtape_aligned_jumps} XTAPE_CAN_ALIGN_JUMPS)

# The language level and warnings of every target in the project.
function(xtape_target_defaults target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic
                         $<$<BOOL:${XTAPE_WERROR}>:-Werror>)
endfunction()

# How libxtape and libxtape_mpi are linked. Inline functions fix the layout of objects, so the
# binary interface may change with each minor version.
function(xtape_library_defaults target)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections
                      LINKER:-Bsymbolic-functions LINKER:--as-needed)
endfunction()

# A part of the library, whose objects go into libxtape.
function(xtape_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  xtape_target_defaults(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/lib)
  target_precompile_headers(${target} PRIVATE ${xtape_common_headers})
  target_compile_definitions(${target} PRIVATE ${xtape_isa_definitions})
  # A parent project may name no build type, or ask for arithmetic that ignores NaN.
  target_compile_definitions(${target} PRIVATE $<$<CONFIG:>:NDEBUG>)
  if(NOT PROJECT_IS_TOP_LEVEL)
    target_compile_options(${target} PRIVATE -fno-fast-math)
  endif()
  # Contraction would let a value depend on which copy of a loop computed it.
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2> -ffp-contract=off
                         -fno-math-errno -fno-semantic-interposition -ffunction-sections)
  # GCC clears small structs with `rep stos`, whose start-up costs more than a whole small op.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(${target} PRIVATE -mstringop-strategy=libcall)
  endif()
  if(XTAPE_CAN_ALIGN_JUMPS)
    target_compile_options(${target} PRIVATE ${xtape_aligned_jumps})
  endif()
  target_sources(xtape PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# A test or an example. These spend their time in the library, so optimising them would only slow
# the build.
function(xtape_add_program target)
  add_executable(${target} ${ARGN})
  xtape_target_defaults(${target})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE xtape::xtape)
endfunction()

# A test that runs a program where nothing is left from its last run.
function(xtape_test_in_empty_folder name target)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/test/support/in-empty-folder
           ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${target}>)
endfunction()

# Adds each folder under the current one that has a CMakeLists.txt.
function(xtape_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Adds a test that runs the command at the best instruction set, and NAME.avx2 and NAME.baseline
# for the lower ones.
function(xtape_test_each_instruction_set name label)
  add_test(NAME ${name} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${label}_best)
  set(lower baseline)
  if(TARGET xtape_avx512)
    list(APPEND lower avx2)
  endif()
  foreach(isa IN LISTS lower)
    add_test(NAME ${name}.${isa} COMMAND ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name}.${isa} PROPERTIES LABELS ${label} ENVIRONMENT XTAPE_SIMD=${isa})
  endforeach()
endfunction()
