// `octile cache show`: one entry.

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/resources.h"
#include "runtime/text.h"
#include "tools/arguments.h"
#include "tools/cache.h"
#include "tools/files.h"

namespace octile::tools {
namespace {

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

CacheFile find_entry(const DiskCache& cache, const std::string& typed) {
  const std::string prefix = text::tidied(typed);
  if (prefix.empty()) throw CommandLineError("the key is empty; give one that `octile cache list` prints");
  std::vector<CacheFile> matches = cache.files();
  std::erase_if(matches, [&](const CacheFile& file) {
    return !file.key.starts_with(prefix) && file_name(file.path) != file_name(typed);
  });
  if (matches.size() == 1) return matches.front();
  if (matches.empty())
    throw Error(fmt::format("no entry in {} has a key that begins with '{}'; `octile cache list` prints the keys",
                            text::shown(cache.folder()), text::shown(typed)));

  constexpr size_t most = 20;
  std::string lines;
  for (const CacheFile& file : matches | std::views::take(most))
    lines += fmt::format("\n  {}  {}", file.key, file_name(file.path));
  if (matches.size() > most) lines += fmt::format("\n  and {} more", matches.size() - most);
  throw Error(fmt::format("'{}' is ambiguous, since {} keys begin with it; give more digits, or a file's name:{}",
                          text::shown(typed), matches.size(), lines));
}

void note_other_build(const CachedVariant& variant, std::string_view what) {
  if (variant.compiler_build != compiler_build())
    note(fmt::format("the entry is from another compiler build, so this {} may differ from its own", what));
}

std::string text_at(Stage stage, const CachedVariant& variant) {
  const Artifact& artifact = variant.artifact;
  const Target target = Target::named(artifact.target);
  const bool is_nvidia = target.vendor == Vendor::nvidia;
  if (stage == (is_nvidia ? Stage::amdgcn : Stage::ptx))
    throw Error(fmt::format("the entry is for {}, which has no {}; use --stage {}", artifact.target,
                            is_nvidia ? "amdgcn" : "ptx", is_nvidia ? "ptx" : "amdgcn"));
  if (stage == Stage::ptx && !variant.ptx.empty()) return variant.ptx;
  if (artifact.source.empty()) throw Error("the entry does not hold its dialect, so only its summary can be shown");
  if (stage == Stage::mlir) return artifact.source;
  note_other_build(variant, "code");
  return Program::parse(artifact.source, artifact.key.kernel).emit(stage, target);
}

class Summary {
public:
  Summary(const CacheFile& file, const CachedVariant& variant) : variant_(variant), artifact_(variant.artifact) {
    add("key", file.key);
    add("kernel", artifact_.key.kernel);
    add("target", artifact_.target);
    add("signature", describe(artifact_));
    add_key();
    add_guards();
    add("compiler build",
        variant.compiler_build + (variant.compiler_build == compiler_build() ? " (this one)" : " (not this one)"));
    add("assembler", variant.assembler.empty() ? "none" : variant.assembler);
    add_launches();
    add("compile time",
        fmt::format("{:.1f} ms", std::chrono::duration<double, std::milli>(variant.compile_time).count()));
    add("size", readable_size(file.bytes));
    add("last use", readable_time(file.last_use));
    add("path", file.path);
  }

  const std::string& lines() const { return lines_; }

private:
  /// A label is not repeated.
  void add(std::string_view label, std::string_view value) {
    lines_ += fmt::format("{:16}{}\n", label == last_label_ ? "" : label, text::shown(value));
    last_label_ = label;
  }

  template <class Use> static std::string name_at(const std::vector<Use>& uses, size_t position, const char* kind) {
    const bool named = position < uses.size() && !uses[position].name.empty();
    return named ? uses[position].name : fmt::format("{}{}", kind, position);
  }

  std::string tensor(size_t position) const { return name_at(artifact_.tensors, position, "tensor"); }
  std::string scalar(size_t position) const { return name_at(artifact_.scalars, position, "scalar"); }

  std::string name(Quantity quantity) const {
    if (quantity.kind == Quantity::Kind::zero) return "0";
    if (quantity.kind == Quantity::Kind::scalar) return scalar(quantity.index);
    return fmt::format("{}.{}[{}]", tensor(quantity.index),
                       quantity.kind == Quantity::Kind::extent ? "shape" : "strides", quantity.axis);
  }

  std::string formula(const Expression& expression) const {
    constexpr std::array<std::string_view, 8> forms{"({} + {})",        "({} - {})", "({} * {})",   "({} / {})",
                                                    "ceil_div({}, {})", "({} % {})", "min({}, {})", "max({}, {})"};
    std::vector<std::string> stack;
    for (const Step& step : expression) {
      if (step.op < Step::Op::add) {
        stack.push_back(step.op == Step::Op::constant ? fmt::to_string(step.constant) : name(step.quantity));
        continue;
      }
      const std::string right = std::move(stack.back());
      stack.pop_back();
      const std::string_view form = forms.at(static_cast<size_t>(step.op) - static_cast<size_t>(Step::Op::add));
      stack.back() = fmt::format(fmt::runtime(form), stack.back(), right);
    }
    return stack.back();
  }

  void add_key() {
    const Key& key = artifact_.key;
    for (size_t position = 0; position < key.tensors.size(); ++position) {
      const auto& [dtype, rank, unit_axis, alignment, same_as] = key.tensors[position];
      if (rank < 0) continue;
      add("tensors", fmt::format("{}: {}, rank {}, {}, aligned to {}{}", tensor(position), name_of(dtype), +rank,
                                 unit_axis < 0 ? "no unit axis" : fmt::format("unit axis {}", +unit_axis), alignment,
                                 same_as < 0 ? "" : ", the same as " + tensor(same_as)));
    }
    for (size_t position = 0; position < key.scalar_is_integer.size(); ++position)
      add("scalars",
          fmt::format("{}: {}", scalar(position), key.scalar_is_integer[position] ? "integer" : "floating-point"));
    add("constants", key.constants.empty() ? "none" : fmt::to_string(fmt::join(key.constants, ", ")));
    if (!variant_.options.empty()) add("options", fmt::to_string(fmt::join(variant_.options, " ")));
  }

  void add_guards() {
    for (const auto& [value, minus, min, max] : artifact_.guards) {
      const std::string subject = minus == Quantity() ? name(value) : name(value) + " - " + name(minus);
      if (min == 0 && max == 0)
        add("guards", fmt::format("{} = {}", name(value), name(minus)));
      else if (min == max)
        add("guards", fmt::format("{} = {}", subject, min));
      else if (max == INT64_MAX)
        add("guards", fmt::format("{} >= {}", subject, min));
      else
        add("guards", fmt::format("{}{} <= {}", min == INT64_MIN ? "" : fmt::format("{} <= ", min), subject, max));
    }
    for (const auto& [value, expected] : artifact_.equations)
      add("guards", fmt::format("{} = {}", name(value), formula(expected)));
    if (artifact_.guards.empty() && artifact_.equations.empty()) add("guards", "none");
  }

  void add_launches() {
    const bool simulated = artifact_.format == CodeFormat::llvm_bitcode;
    std::vector<Resources> resources;
    std::string why_unknown;
    try {
      resources = resources_of(artifact_);
      if (simulated) note_other_build(variant_, "count of registers");
    } catch (const Error& error) {
      why_unknown = error.what();
    }
    for (size_t index = 0; index < artifact_.launches.size(); ++index) {
      const Launch& launch = artifact_.launches[index];
      if (artifact_.launches.size() > 1) add("launch", launch.symbol);
      std::vector<std::string> grid;
      for (const Expression& axis : launch.grid) grid.push_back(formula(axis));
      add("grid", fmt::format("[{}]", fmt::join(grid, ", ")));
      add("threads", launch.cluster == 1 ? fmt::to_string(launch.threads)
                                         : fmt::format("{}, in clusters of {} blocks", launch.threads, launch.cluster));
      add("shared memory", fmt::format("{} bytes", launch.shared_bytes));
      if (index >= resources.size()) {
        add("registers", "unknown: " + why_unknown);
        add("spills", "unknown");
        continue;
      }
      const auto& [registers, scalar_registers, spilled_bytes] = resources[index];
      add("registers", fmt::format("{} a thread{}{}", registers,
                                   scalar_registers ? fmt::format(", and {} scalar ones", *scalar_registers) : "",
                                   simulated ? " (compiled for the real chip)" : ""));
      add("spills", fmt::format("{} bytes a thread", spilled_bytes));
    }
  }

  const CachedVariant& variant_;
  const Artifact& artifact_;
  std::string lines_;
  std::string_view last_label_;
};

} // namespace

void show_cache_entry(const CacheArguments& arguments) {
  const CacheFile file = find_entry(DiskCache(), arguments.key);
  const std::optional<CachedVariant> variant = file.read();
  if (!variant)
    throw Error(fmt::format("{} has just been removed; run the call that compiles it again", text::shown(file.path)));
  if (!variant->damage.empty())
    throw Error(fmt::format("{} is damaged: {}; the next call that needs it compiles it again", text::shown(file.path),
                            text::shown(variant->damage)));
  print(arguments.stage ? text_at(*arguments.stage, *variant) : Summary(file, *variant).lines());
}

} // namespace octile::tools
