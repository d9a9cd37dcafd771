# Writes OUTPUT, a C file that holds each of FILES (relative to ROOT) for the C emitter to copy.
set(arrays "")
set(table "")
foreach(path IN LISTS FILES)
  file(READ "${ROOT}/${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(REPLACE "../include/" "" path "${path}") # as #include names it
  string(MAKE_C_IDENTIFIER "${path}" name)
  string(APPEND arrays "static const unsigned char ${name}[] = {${bytes}0};\n")
  string(APPEND table "    {\"${path}\", ${name}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"backends/c/emit.h\"\n\n${arrays}\n"
     "const NkEmbeddedFile nk_embedded_files[] = {\n${table}    {NULL, NULL}};\n")
