// The main of the program that octile_add_bundle builds and runs:
//
//   generator [FILE.mlir]... -o FILE [--target T]... [--manifest FILE.json]...

#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include <octile/bundle_builder.h>

/// Adds the user's kernels. One of SOURCES defines it.
void octile_bundle(octile::BundleBuilder& builder); // NOLINT(misc-use-internal-linkage)

int main(int argc, char** argv) try {
  std::map<std::string, std::vector<std::string>> values{{"-o", {}}, {"--target", {}}, {"--manifest", {}}};
  std::vector<std::string> files;
  for (int i = 1; i < argc; ++i) {
    if (const auto option = values.find(argv[i]); option != values.end() && i + 1 < argc)
      option->second.emplace_back(argv[++i]);
    else
      files.emplace_back(argv[i]);
  }
  if (values["-o"].size() != 1) {
    std::fputs("usage: generator [FILE.mlir]... -o FILE [--target T]... [--manifest FILE.json]...\n", stderr);
    return 2;
  }

  octile::BundleBuilder builder(values["--target"]);
  for (const std::string& manifest : values["--manifest"]) builder.add_manifest(manifest);
  for (const std::string& file : files) builder.add_file(file);
#ifndef OCTILE_BUNDLE_NO_SOURCES
  octile_bundle(builder);
#endif
  builder.write(values["-o"].front());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "octile_add_bundle: %s\n", error.what());
  return 1;
}
