# cmake -DFUNCTION=<one of embedded.hpp> [-DINPUT=<file>] -DOUTPUT=<C++ file> -P Embed.cmake
set(bytes "")
if(INPUT)
  file(READ "${INPUT}" bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
endif()
file(WRITE "${OUTPUT}" "#include \"kernels/metal/embedded.hpp\"

std::string_view moebench::shader::${FUNCTION}() {
  static const unsigned char bytes[] = {${bytes}0};
  return {reinterpret_cast<const char*>(bytes), sizeof bytes - 1};
}
")
