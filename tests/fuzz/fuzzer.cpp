// fuzzer --reader=NAME CORPUS [FOLDER|FILE|-OPTION]...
//
// Puts the reader's seeds into CORPUS, if that is a folder, and hands over to libFuzzer.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/readers.h"

namespace {
const octile::fuzz::Reader* chosen = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer declares these.

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const auto* reader : octile::fuzz::readers)
    if (*argc > 2 && (*argv)[1] == "--reader=" + std::string(reader->name)) chosen = reader;
  if (chosen == nullptr) {
    std::fputs("usage: fuzzer --reader=bundle|entry|safetensors|signature CORPUS [FOLDER|FILE|-OPTION]...\n", stderr);
    std::exit(2);
  }
  if (const std::filesystem::path corpus = (*argv)[2]; is_directory(corpus))
    for (int number = 0; const std::string& seed : chosen->seeds())
      std::ofstream(corpus / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}

// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
