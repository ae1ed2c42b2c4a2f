// `octile compile`: a bundle of an op, a kernel in the dialect, or all that a manifest lists.

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/bundle.h"
#include "octile/bundle_builder.h"
#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

void tell(std::string_view message) { std::fputs(fmt::format("octile: {}\n", message).c_str(), stderr); }

void check_usage(const CompileArguments& arguments) {
  const bool from_manifest = !arguments.manifest.empty();
  if (arguments.source.empty() != from_manifest)
    throw CommandLineError("name one thing to compile: an op, a .mlir file, or --manifest FILE.json");
  if ((from_manifest || arguments.names_a_file()) && (!arguments.tensors.empty() || !arguments.settings.empty()))
    throw CommandLineError(fmt::format("{}{} declares its own arguments; leave out --arg and --set", arguments.source,
                                       arguments.manifest));
  if (from_manifest && arguments.stage) throw CommandLineError("a manifest gives only a bundle; leave out --emit");
  if (!from_manifest && arguments.targets.empty())
    throw CommandLineError("--target is required; name a chip, like sm_90a or gfx942");
  std::error_code ignored;
  if ((from_manifest || (arguments.names_a_file() && arguments.stage != Stage::mlir)) &&
      std::filesystem::equivalent(arguments.source + arguments.manifest, arguments.output, ignored))
    throw CommandLineError("the output would replace the file that it is compiled from; give -o another");
  if (arguments.kernel && !arguments.stage)
    throw CommandLineError("a bundle has all of a call's kernels; leave out --kernel, or add --emit");
  if (!arguments.stage && arguments.output == "-" && isatty(STDOUT_FILENO) != 0)
    throw CommandLineError("a bundle is not text; give -o a file, or add --emit to see the code");
}

/// The driver calls an H100 sm_90, but its own instructions need the "a".
void note_plain_targets(const std::set<std::string>& names) {
  for (const Target& own : Target::all())
    if (const std::string plain = own.name.substr(0, own.name.size() - 1);
        own.name.ends_with('a') && names.contains(plain))
      tell(fmt::format("warning: {} gets the code of {}; name {} for that chip's own, which is faster", plain,
                       Target::named(plain).isa, own.name));
}

/// A long compile should not end in finding that its result has nowhere to go.
void check_writable(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !std::filesystem::is_other(path, ignored)) const OutputFile trial(path);
}

/// On a terminal, one line that changes. Elsewhere, and for a manifest alone, a line at each tenth.
BuildOptions options_of(const CompileArguments& arguments) {
  BuildOptions options{.jobs = arguments.jobs};
  if (arguments.quiet) return options;
  if (isatty(STDERR_FILENO) != 0) {
    options.progress = [](size_t done, size_t total, std::string_view /*kernel*/) {
      std::fputs(done < total ? fmt::format("octile: compiled {} of {} variants\r", done, total).c_str() : "\033[K",
                 stderr);
    };
  } else if (!arguments.manifest.empty()) {
    options.progress = [](size_t done, size_t total, std::string_view /*kernel*/) {
      if (done * 10 / total > (done - 1) * 10 / total) tell(fmt::format("compiled {} of {} variants", done, total));
    };
  }
  return options;
}

void write_bundle(const CompileArguments& arguments) {
  BundleBuilder builder = from_command_line([&] { return BundleBuilder(arguments.targets); });
  if (!arguments.manifest.empty())
    builder.add_manifest(arguments.manifest);
  else if (arguments.names_a_file())
    builder.add_file(arguments.source);
  else
    from_command_line([&] { builder.add(ops::Signature{arguments.source, arguments.tensors, arguments.settings}); });
  check_writable(arguments.output);

  const BuildOptions options = options_of(arguments);
  const std::string bytes = builder.build(options);
  OutputFile file(arguments.output);
  file.write(bytes);
  file.commit();

  const std::vector<BundledVariant> variants = Bundle::in_memory(std::as_bytes(std::span(bytes)), "output").variants();
  std::set<std::string> targets;
  for (const BundledVariant& variant : variants) targets.insert(variant.target);
  note_plain_targets(targets);
  if (options.progress)
    tell(fmt::format("wrote {} variants for {}, in {} bytes", variants.size(), fmt::join(targets, ", "), bytes.size()));
}

} // namespace

bool CompileArguments::names_a_file() const {
  std::string lower = source;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower.ends_with(".mlir");
}

void compile(const CompileArguments& arguments) {
  check_usage(arguments);
  if (!arguments.stage) return write_bundle(arguments);
  emit(arguments, *arguments.stage);
  note_plain_targets({Target::named(arguments.targets.front()).name});
}

} // namespace octile::tools
