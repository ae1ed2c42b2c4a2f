// The `octile` command: its syntax and its exit status.

#include <cstdio>
#include <map>
#include <new>
#include <sstream>

#include <CLI/CLI.hpp>

#include "runtime/nearest.h"
#include "runtime/text.h"
#include "tools/arguments.h"
#include "tools/cache.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;
constexpr const char* commands_remedy =
    "use run, compile, bundle, cache, bench, ops or devices, or see `octile --help`";

/// An unset shell variable gives an empty value, which must not pass for the default.
std::string check_not_empty(const std::string& value) { return value.empty() ? "the value is empty" : ""; }

/// As CLI::IsMember, and it suggests the nearest.
template <class Map> CLI::Validator one_of(const Map& choices) {
  std::vector<std::string_view> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.emplace_back(choice.first);
  const auto check = [names](const std::string& value) {
    if (std::ranges::count(names, value) > 0) return std::string();
    return fmt::format("there is no '{}'; {}use one of {}", value, did_you_mean(value, names), fmt::join(names, ", "));
  };
  return {check, fmt::format("{{{}}}", fmt::join(names, ","))};
}

void add_repeated(CLI::App& command, const std::string& flag, std::vector<std::string>& values, const std::string& form,
                  const std::string& help) {
  command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

void add_device(CLI::App& command, std::string& device) {
  command.add_option("--device", device, "cuda[:N], hip[:N] or sim:TARGET; by default the first GPU")
      ->type_name("DEVICE")
      ->check(check_not_empty);
}

void add_call(CLI::App& command, std::vector<std::string>& tensors, std::vector<std::string>& settings) {
  add_repeated(command, "--arg", tensors, "NAME=TYPE[SHAPE]",
               "An input of the op, like 'x=bf16[?,7168]'; ? is any extent that is a launch argument");
  add_repeated(command, "--set", settings, "NAME=VALUE", "Set an option of the op");
}

void add_run(CLI::App& app, RunArguments& arguments) {
  CLI::App& command = *app.add_subcommand("run", "Run an op on the tensors of a safetensors file");
  command.add_option("op", arguments.op, "An op, as `octile ops` lists them")->type_name("OP")->required();
  command.add_option("--in", arguments.input, "Holds the inputs, under their names")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
  command.add_option("--out", arguments.output, "Receives the outputs")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
  add_device(command, arguments.device);
  add_repeated(command, "--set", arguments.settings, "NAME=VALUE", "Set an option of the op");
  add_repeated(command, "--rename", arguments.renames, "INPUT=NAME", "Take an input that is stored under another name");
  add_repeated(command, "--bundle", arguments.bundles, "FILE", "Take code from a bundle that `octile compile` wrote");
  command.callback([&] { run(arguments); });
}

void add_compile(CLI::App& app, CompileArguments& arguments) {
  static const std::map<std::string, std::optional<Stage>> stages{{"bundle", std::nullopt},
                                                                  {"mlir", Stage::mlir},
                                                                  {"llvm", Stage::llvm},
                                                                  {"ptx", Stage::ptx},
                                                                  {"amdgcn", Stage::amdgcn}};
  CLI::App& command = *app.add_subcommand("compile", "Compile ahead of time, or print a kernel's code; needs no GPU");
  command.add_option("source", arguments.source, "An op, or a kernel in the dialect")->type_name("OP|FILE.mlir");
  command.add_option("--manifest", arguments.manifest, "Compile all the ops and files that this lists")
      ->type_name("FILE.json")
      ->check(check_not_empty);
  add_call(command, arguments.tensors, arguments.settings);
  add_repeated(command, "--target", arguments.targets, "TARGET",
               "A chip, like sm_90a or gfx942; a bundle may have several");
  command.get_option("--target")->delimiter(',');
  command
      .add_option_function<std::string>(
          "--emit", [&](const std::string& name) { arguments.stage = stages.at(name); },
          "What to write; by default a bundle")
      ->type_name("STAGE")
      ->check(one_of(stages));
  command.add_option("-j,--jobs", arguments.jobs, "Compiles at a time; by default one for each core")
      ->type_name("COUNT")
      ->check(CLI::Range(1, 1024));
  command.add_flag("-q,--quiet", arguments.quiet, "Print no progress");
  command.add_option("--kernel", arguments.kernel, "Of a call with several kernels, write only this one; from 1")
      ->type_name("NUMBER")
      ->check(check_not_empty);
  command.add_option("-o,--out", arguments.output, "Receives the code; - is standard output")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
  command.callback([&] { compile(arguments); });
}

void add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("bench", "Time an op on random inputs, against a copy");
  command.add_option("op", arguments.op, "An op, as `octile ops` lists them")->type_name("OP")->required();
  add_call(command, arguments.tensors, arguments.settings);
  add_device(command, arguments.device);
  command.add_option("--copy-mib", arguments.copy_mib, "The size of the copy on a GPU; by default 1024")
      ->type_name("MIB")
      ->check(CLI::Range(1, 1 << 20));
  command.callback([&] { bench(arguments); });
}

void add_bundle_listing(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("bundle", "Check a bundle, and list its variants");
  const CLI::Option* file =
      command.add_option("file")->description("A bundle that `octile compile` wrote")->type_name("FILE")->required();
  const CLI::Option* json = command.add_flag("--json")->description("Print an array of objects");
  command.callback([=] { print_bundle(file->as<std::string>(), json->as<bool>()); });
}

void add_cache(CLI::App& app, CacheArguments& arguments) {
  static const std::map<std::string, Stage> stages{
      {"mlir", Stage::mlir}, {"llvm", Stage::llvm}, {"ptx", Stage::ptx}, {"amdgcn", Stage::amdgcn}};
  CLI::App& cache = *app.add_subcommand("cache", "Look into the disk cache, tidy it, or turn it into a bundle");
  cache.require_subcommand(0, 1)->callback([&cache] {
    if (cache.get_subcommands().empty())
      throw CommandLineError("cache needs a command; use list, show, verify, prune, clear or export");
  });
  cache.add_subcommand("list", "List the entries, the most recently used first")
      ->callback([&] { list_cache(arguments); })
      ->add_flag("--json", arguments.json, "Print an array of objects");
  CLI::App& show = *cache.add_subcommand("show", "Describe an entry, or print its code");
  show.add_option("key", arguments.key, "A key from `list`, or its first digits")->type_name("KEY")->required();
  show.add_option_function<std::string>(
          "--stage", [&](const std::string& name) { arguments.stage = stages.at(name); }, "The code to print")
      ->type_name("STAGE")
      ->check(one_of(stages));
  show.callback([&] { show_cache_entry(arguments); });
  cache.add_subcommand("verify", "Check every entry, and name the damaged ones")->callback(verify_cache);
  cache.add_subcommand("prune", "Remove damaged entries, and the least recently used until the rest fit")
      ->callback([&] { prune_cache(arguments); })
      ->add_option("--max-size", arguments.max_size, "Like 64K or 2G; by default OCTILE_CACHE_MAX_SIZE, or 1G")
      ->type_name("SIZE")
      ->check(check_not_empty);
  cache.add_subcommand("clear", "Remove every entry")->callback(clear_cache);
  cache.add_subcommand("export", "Write the entries as a bundle")
      ->callback([&] { export_cache(arguments); })
      ->add_option("-o,--out", arguments.output, "Receives the bundle; - is standard output")
      ->type_name("FILE")
      ->check(check_not_empty)
      ->required();
}

void add_listings(CLI::App& app, std::string& op) {
  CLI::App& command = *app.add_subcommand("ops", "List the ops, or one op's tensors and options");
  const CLI::Option* named = command.add_option("op", op, "The op to describe")->type_name("OP");
  command.callback([&op, named] { named->count() == 0 ? print_ops() : print_op(op); });
  app.add_subcommand("devices", "List the GPUs and the simulated devices")->callback(print_devices);
}

/// A word that the command does not know comes first, since it is often why CLI11 finds something missing.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* command = &app;
  std::string words = "octile";
  while (command->remaining().empty() && !command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    words += " " + command->get_name();
  }
  const std::string remedy = command == &app ? commands_remedy : "see `" + words + " --help`";
  const std::string stray = command->remaining().empty() ? "" : command->remaining().front();
  const bool is_flag = stray.starts_with('-') && stray != "-" && stray != "--";

  std::vector<std::string> known;
  if (is_flag) {
    for (const CLI::Option* option : command->get_options())
      for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  } else if (!stray.empty()) {
    for (const CLI::App* inner : command->get_subcommands({})) known.push_back(inner->get_name());
  }
  if (known.empty()) return text::shown(error.what()) + "; " + remedy;
  const std::string name = stray.substr(0, stray.find('='));
  return fmt::format("there is no {} '{}'; {}{}", is_flag ? "flag" : "command", text::shown(name),
                     did_you_mean(name, std::vector<std::string_view>(known.begin(), known.end())), remedy);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs, compiles and times Octile's GPU kernels.", "octile");
  app.set_version_flag("--version", "octile " OCTILE_VERSION);
  app.require_subcommand(0, 1); // With a minimum of 1, a misspelt command would be reported as a missing one.

  RunArguments run_arguments;
  CompileArguments compile_arguments;
  BenchArguments bench_arguments;
  CacheArguments cache_arguments;
  std::string op;
  add_run(app, run_arguments);
  add_compile(app, compile_arguments);
  add_bench(app, bench_arguments);
  add_bundle_listing(app);
  add_cache(app, cache_arguments);
  add_listings(app, op);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) {
      std::ostringstream help;
      app.exit(error, help);
      print(help.str());
      return 0;
    }
    throw CommandLineError(explain(app, error));
  }
  if (app.get_subcommands().empty()) throw CommandLineError(std::string("a command is missing; ") + commands_remedy);
  return 0;
}

int report(const char* message, int status) {
  std::fprintf(stderr, "octile: %s\n", message);
  return status;
}

} // namespace
} // namespace octile::tools

int main(int argc, char** argv) {
  using namespace octile::tools;
  prepare_for_failed_writes();
  try {
    return dispatch(argc, argv);
  } catch (const CommandLineError& error) {
    return report(error.what(), wrong_usage);
  } catch (const std::bad_alloc&) {
    return report("the host ran out of memory; use smaller tensors", failure);
  } catch (const std::exception& error) {
    return report(error.what(), failure);
  }
}
