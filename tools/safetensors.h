#pragma once

// A safetensors file is the length of its header in 8 little-endian bytes, the header in JSON, and then the tensors'
// bytes, with no gap or overlap:
//
//   {"x": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]}, "__metadata__": {"any": "text"}}

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "octile/device.h"
#include "tools/files.h"

namespace octile::tools {

class SafetensorsReader {
public:
  /// Reads and checks the whole header. Throws Error for a malformed file.
  explicit SafetensorsReader(std::string path);

  bool contains(const std::string& name) const { return entries_.contains(name); }
  std::vector<std::string> names() const;

  /// The tensor's type and shape, with null data. Throws Error if Octile has no such type, or allows fewer axes. If it
  /// `holds_scales`, F8_E8M0 and U8 are read as i8.
  Tensor describe(const std::string& name, bool holds_scales) const;

  Array load(const std::string& name, bool holds_scales, Device device) const;

  struct Entry {
    std::string dtype;
    std::vector<int64_t> shape;
    uint64_t begin = 0;
    uint64_t end = 0;
  };

private:
  InputFile file_;
  uint64_t data_offset_ = 0;
  std::map<std::string, Entry> entries_;
};

struct NamedArray {
  std::string name;
  Array array;
  bool holds_scales = false; ///< If so, i8 is written as F8_E8M0.
};

void write_safetensors(OutputFile& file, std::vector<NamedArray> arrays);

} // namespace octile::tools
