# cmake -P OctileEmbed.cmake BUNDLE SYMBOL SOURCE
#
# Writes a source, both C and C++, that holds the bundle and adds it before main.

cmake_policy(VERSION 3.20...3.25)
set(bundle "${CMAKE_ARGV3}")
set(symbol "${CMAKE_ARGV4}")

# Writes in octal each byte that could mean something to a compiler or an assembler.
function(escape result text backslash)
  string(HEX "${text}" hex)
  string(REGEX MATCHALL ".." bytes "${hex}")
  set(escaped "")
  foreach(byte IN LISTS bytes)
    math(EXPR code "0x${byte}")
    string(ASCII ${code} character)
    if(character MATCHES "^[A-Za-z0-9 _./+-]$")
      string(APPEND escaped "${character}")
    else()
      math(EXPR octal "1000 + ${code} / 64 * 100 + ${code} / 8 % 8 * 10 + ${code} % 8")
      string(SUBSTRING "${octal}" 1 3 octal)
      string(APPEND escaped "${backslash}${octal}")
    endif()
  endforeach()
  set(${result} "${escaped}" PARENT_SCOPE)
endfunction()

cmake_path(GET bundle FILENAME name)
escape(name "${name}" "\\")
escape(path "${bundle}" "\\\\")
file(SIZE "${bundle}" bytes)
file(SHA256 "${bundle}" hash)

string(CONFIGURE [=[
/* Written by octile_add_bundle. The target that compiles this must link Octile::runtime or Octile::octile. */

#include <octile/c_api.h>
#include <stdio.h>

/* A compiler cache does not read the bundle, so the text holds its hash. */
__asm__(".pushsection .rodata.@symbol@, \"a\"\n"
        "/* @hash@ */\n"
        ".balign 16\n"
        ".globl @symbol@\n"
        ".hidden @symbol@\n"
        "@symbol@:\n"
        ".incbin \"@path@\"\n"
        ".popsection\n");

extern const unsigned char @symbol@[] __attribute__((visibility("hidden")));

/* It runs ahead of the program's own constructors, which may launch kernels. */
__attribute__((constructor(101))) static void add_embedded_bundle(void) {
  if (octile_add_bundle_memory(@symbol@, @bytes@, "@name@") != OCTILE_OK)
    fprintf(stderr, "octile: %s\n", octile_last_error());
}
]=] text @ONLY)
file(WRITE "${CMAKE_ARGV5}" "${text}")
