#pragma once

/// Marks a symbol of the public interface. Everything else in the library is hidden.
#define OCTILE_API __attribute__((visibility("default")))
