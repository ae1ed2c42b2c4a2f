#pragma once

// The subcommands of `octile`. Each throws on failure: CommandLineError for exit status 2, anything else for 1.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "octile/program.h"

namespace octile::tools {

struct RunArguments {
  std::string op;
  std::string input;
  std::string output;
  std::string device; ///< Empty for the default.
  std::vector<std::string> settings;
  std::vector<std::string> renames;
  std::vector<std::string> bundles;
};

void run(const RunArguments& arguments);

struct CompileArguments {
  std::string source; ///< An op's name, or a path that ends in ".mlir".
  std::string manifest;
  std::vector<std::string> tensors;
  std::vector<std::string> settings;
  std::vector<std::string> targets;
  std::optional<Stage> stage; ///< Nothing for a bundle.
  std::optional<int> kernel;  ///< Of several, from 1.
  std::string output;
  int jobs = 0;
  bool quiet = false;

  bool names_a_file() const;
};

void compile(const CompileArguments& arguments);

/// The text of one stage, for arguments that `compile` has checked.
void emit(const CompileArguments& arguments, Stage stage);

/// Checks a bundle, and lists what it holds.
void print_bundle(const std::string& path, bool json);

struct BenchArguments {
  std::string op;
  std::vector<std::string> tensors;
  std::vector<std::string> settings;
  std::string device; ///< Empty for the default.
  int64_t copy_mib = 1024;
};

void bench(const BenchArguments& arguments);

void print_ops();
void print_op(const std::string& name);
void print_devices();

} // namespace octile::tools
