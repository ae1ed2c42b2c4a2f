#pragma once

// Running another program, and the scratch files that it needs.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octile::test {

/// A new folder, removed with all it holds.
class Scratch {
public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& folder() const { return folder_; }
  std::string path(std::string_view name) const { return (folder_ / name).string(); }

  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view contents) const;
  std::string read(std::string_view name) const;

private:
  std::filesystem::path folder_;
};

struct Finished {
  int status = 0; ///< The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

/// `arguments` begins with the program, which is looked for on PATH.
Finished run_process(std::vector<std::string> arguments);

/// The program that PTXAS names, or one on PATH or in the toolkit's usual place.
std::optional<std::string> find_ptxas();

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

} // namespace octile::test
