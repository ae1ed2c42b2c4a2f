#pragma once

// PyTorch's tensors, devices and streams, through DLPack's C exchange. Nothing here is built against PyTorch.

#include <optional>
#include <string>

#include <dlpack/dlpack.h>

#include "python/native/errors.h"

namespace octile::python {

/// What the package hands over when it is imported. It is never released.
struct Torch {
  nb::handle tensor, parameter; ///< The two types that hold their own memory.
  nb::handle is_grad_enabled, increment_version, allocator;
  nb::handle dispatch_modes, is_tracing, forward_ad;
  const DLPackExchangeAPI* exchange = nullptr;
};

const Torch& torch();
void connect(nb::handle pytorch, nb::handle allocator);

/// Whether PyTorch must see every call of this thread: it is tracing, or in a dispatch mode or forward mode.
bool is_watched();

bool is_tensor(nb::handle value);

/// Whether its memory is all there is to it, so that a call may bypass PyTorch's dispatcher.
bool is_plain(nb::handle tensor);
bool is_negated(nb::handle tensor, const DLTensor& view);

/// Nothing, with Python's error set, if it has no memory to show.
std::optional<DLTensor> view_of(nb::handle tensor);

octile_tensor to_octile(const char* op, const char* name, const DLTensor& view);

/// As PyTorch has it.
std::string name_of(DLDevice device);

/// Null for a kind that Octile does not serve. The CPU's is the simulator.
octile_device* open(DLDevice device);
void simulate(const std::string& target);
void* current_stream(DLDevice device);

} // namespace octile::python
