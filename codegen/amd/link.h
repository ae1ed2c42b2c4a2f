#pragma once

#include <string>
#include <string_view>

namespace octile::codegen {

/// Links an AMDGPU object into the shared object that HIP loads, in this process and with no file on disk.
std::string link_code_object(std::string_view object);

} // namespace octile::codegen
