#pragma once

// The subcommands of `octile cache`. They throw as those of commands.h do.

#include <cstdint>
#include <optional>
#include <string>

#include "octile/cache.h"
#include "octile/program.h"

namespace octile::tools {

struct CacheArguments {
  bool json = false;
  std::string key; ///< Or its first digits, or an entry's file name.
  std::optional<Stage> stage;
  std::optional<std::string> max_size;
  std::string output;
};

void list_cache(const CacheArguments& arguments);
void show_cache_entry(const CacheArguments& arguments);
void verify_cache();
void prune_cache(const CacheArguments& arguments);
void clear_cache();
void export_cache(const CacheArguments& arguments);

// What they share.

/// "812 B", "23.4 KiB".
std::string readable_size(uint64_t bytes);

/// In the local zone: "2026-03-01 14:05:09".
std::string readable_time(std::chrono::system_clock::time_point time);

/// A line on standard error.
void note(std::string_view message);

} // namespace octile::tools
