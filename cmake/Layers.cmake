add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps in std::string concatenation that cannot happen (GCC bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(MOEBENCH_WERROR)
  add_compile_options(-Werror)
endif()
if(MOEBENCH_SANITIZE)
  add_compile_options(-fsanitize=${MOEBENCH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${MOEBENCH_SANITIZE})
endif()

# moebench_layer(<folder> [SOURCES ...] [PUBLIC ...] [PRIVATE ...])
#
# Makes the current folder the library moebench_<folder>, included as "<folder>/file.hpp". Each
# layer has an include root of its own, so including a layer that is not linked fails to compile.
# Without SOURCES it takes every .cpp file of the folder.
function(moebench_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  if(NOT arg_SOURCES)
    file(GLOB arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  string(REPLACE "/" "_" name "${folder}")
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  get_filename_component(parent "${root}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${folder}" SYMBOLIC)
  add_library(moebench_${name} STATIC ${arg_SOURCES})
  target_include_directories(moebench_${name} PUBLIC "${root}")
  target_link_libraries(moebench_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()
